package tool

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/plumbcd/plumb/manifest"
)

// Serve runs jobs until in ends. It takes over the process's logger and HTTP transport.
// With warm, it first does the work that a first job would otherwise wait for.
func Serve(in io.Reader, out io.Writer, warm bool) error {
	s := &session{in: gob.NewDecoder(bufio.NewReaderSize(in, 64<<10)), out: gob.NewEncoder(out)}
	http.DefaultTransport = s // the one that Kustomize downloads with
	log.SetFlags(0)
	log.SetOutput(fatalToPanic{})
	if warm {
		warmKustomize()
	}
	for parent := os.Getppid(); ; {
		s.job, s.outcome, s.opened = Job{}, Outcome{}, map[Place]Reply{}
		if err := s.in.Decode(&s.job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		stop := exitWithout(parent)
		manifests, err := s.run()
		if err = cmp.Or(err, CheckSize(manifests)); err == nil {
			s.outcome.Manifests = manifests
		}
		s.outcome.Faults = FaultsOf(err)
		stop()
		if err := s.out.Encode(Call{Op: Done, Outcome: s.outcome}); err != nil {
			return err
		}
	}
}

// exitWithout ends a job that may be endless once no parent is left to do so.
func exitWithout(parent int) (stop func()) {
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(time.Second); os.Getppid() == parent; {
			select {
			case <-tick:
			case <-done:
				return
			}
		}
		os.Exit(1)
	}()
	return func() { close(done) }
}

// fatalToPanic drops the libraries' log lines, and turns Kustomize's log.Fatal into a panic that a job recovers from.
type fatalToPanic struct{}

func (fatalToPanic) Write(line []byte) (int, error) {
	callers := make([]uintptr, 6)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasPrefix(frame.Function, "log.Fatal") {
			panic(strings.TrimSpace(string(line)))
		}
	}
	return len(line), nil
}

// A session is the worker's end of the connection, and the state of its current job.
type session struct {
	in      *gob.Decoder
	out     *gob.Encoder
	job     Job
	outcome Outcome
	opened  map[Place]Reply
}

func (s *session) run() (manifests []manifest.Packed, err error) {
	defer recoverInto(&err)
	switch {
	case s.job.Helm != nil:
		return s.helm()
	case s.job.Kustomize != nil:
		return s.kustomize()
	case s.job.Jsonnet != nil:
		return s.jsonnet()
	default:
		return patch(s.job.Patch)
	}
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func (s *session) call(call Call) (Reply, error) {
	var reply Reply
	if err := s.out.Encode(call); err != nil {
		return reply, err
	}
	if err := s.in.Decode(&reply); err != nil {
		return reply, err
	}
	return reply, reply.err()
}

func (r Reply) err() error {
	switch {
	case r.Missing:
		return fs.ErrNotExist
	case r.Err != "":
		return errors.New(r.Err)
	default:
		return nil
	}
}

// open describes a folder or reads a file, once in a job.
func (s *session) open(at Place) (Reply, error) {
	if reply, ok := s.opened[at]; ok {
		return reply, reply.err()
	}
	reply, err := s.call(Call{Op: Open, Place: at})
	s.opened[at] = reply
	if err == nil {
		s.opened[Place{at.Tree, reply.Path}] = reply
	}
	return reply, err
}

func (s *session) obtain(remote Remote) (Reply, error) {
	return s.call(Call{Op: Obtain, Remote: remote})
}

// RoundTrip has the parent make the request.
func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := s.obtain(Remote{URL: request.URL.String()})
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(reply.Data))}, nil
}
