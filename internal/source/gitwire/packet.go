// Package gitwire is the reading side of git's pack protocol, versions 0 and 2: it lists a server's refs and asks for
// packs. It does no I/O of its own, and leaves packs unread.
package gitwire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// ErrProtocol means that the answer is not that of a git server.
var ErrProtocol = errors.New("the server's answer is not git's smart protocol")

// A Refusal is the server's own word on why it gives no answer.
type Refusal string

func (r Refusal) Error() string { return "the server says: " + string(r) }

const (
	flush     = "0000"
	delimiter = "0001"
	maxPacket = 0xffff
)

type reader struct {
	in  *bufio.Reader
	buf []byte
}

func newReader(in io.Reader) *reader { return &reader{in: bufio.NewReader(in)} }

// next returns a packet's payload, which lasts until the next call. It is nil for a flush.
func (r *reader) next() ([]byte, error) {
	for {
		var head [4]byte
		if err := r.fill(head[:]); err != nil {
			return nil, err
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		switch {
		case err != nil:
			return nil, ErrProtocol
		case size == 0:
			return nil, nil
		case size <= 4: // a delimiter, or an empty packet
			continue
		}
		if cap(r.buf) < int(size) {
			r.buf = make([]byte, min(2*size, maxPacket))
		}
		payload := r.buf[:size-4]
		if err := r.fill(payload); err != nil {
			return nil, err
		}
		if text, refused := bytes.CutPrefix(payload, []byte("ERR ")); refused {
			return nil, Refusal(bytes.TrimSpace(text))
		}
		return payload, nil
	}
}

func (r *reader) fill(buf []byte) error {
	_, err := io.ReadFull(r.in, buf)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// lines calls each for every line up to the next flush.
func (r *reader) lines(each func(line string) error) error {
	for {
		payload, err := r.next()
		if payload == nil {
			return err
		}
		if err := each(string(bytes.TrimSuffix(payload, []byte("\n")))); err != nil {
			return err
		}
	}
}

type request struct{ bytes.Buffer }

func (r *request) line(text string) { r.WriteString(Packet(text + "\n")) }

// Packet frames a payload.
func Packet(payload string) string { return fmt.Sprintf("%04x%s", len(payload)+4, payload) }
