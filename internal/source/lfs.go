package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
)

const (
	lfsMediaType   = "application/vnd.git-lfs+json"
	maxPointerSize = 1024
)

var lfsPointer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`^version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*$`)
})

type lfsObject struct {
	ID   string `json:"oid"`
	Size int64  `json:"size"`
}

// An lfsAction is a request that the server tells the client to make.
type lfsAction struct {
	URL    string            `json:"href"`
	Header map[string]string `json:"header"`
}

func (g *gitRepository) large() func([]byte) ([]byte, error) {
	if !g.remote.Load().lfs {
		return nil
	}
	return g.readLarge
}

// readLarge returns the file that a pointer stands for. Anything but a pointer stands for itself.
func (g *gitRepository) readLarge(data []byte) ([]byte, error) {
	if len(data) >= maxPointerSize {
		return data, nil
	}
	match := lfsPointer().FindSubmatch(data)
	if match == nil {
		return data, nil
	}
	wanted := lfsObject{ID: string(match[1])}
	if wanted.Size, _ = strconv.ParseInt(string(match[2]), 10, 64); wanted.Size > MaxFileSize {
		return nil, errTooLarge
	}
	found, err := g.lfs.once(g.ctx, wanted.ID, g.lastAsked(), func() (*archive, error) {
		return g.newArchive(func(ctx context.Context, r *remote, into *unpacker) error {
			body, err := r.downloadLarge(ctx, wanted)
			if err != nil {
				return err
			}
			defer body.Close()
			if err := into.addFile("file", false, io.LimitReader(body, wanted.Size)); err != nil {
				return err
			} else if into.root.below["file"].ID != wanted.ID {
				return errors.New("the server sent other content than the pointer names")
			}
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("LFS object %.12s: %w", wanted.ID, g.named(err))
	}
	return found.root.below["file"].content()
}

func (r *remote) downloadLarge(ctx context.Context, wanted lfsObject) (io.ReadCloser, error) {
	endpoint, err := r.lfsEndpoint(ctx)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(struct {
		Operation string      `json:"operation"`
		Objects   []lfsObject `json:"objects"`
	}{"download", []lfsObject{wanted}})
	if err != nil {
		return nil, err
	}
	endpoint.URL = strings.TrimRight(endpoint.URL, "/") + "/objects/batch"
	req, err := r.lfsRequest(ctx, http.MethodPost, endpoint, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", lfsMediaType)
	req.Header.Set("Content-Type", lfsMediaType)
	var answer struct {
		Objects []struct {
			Actions map[string]lfsAction `json:"actions"`
		} `json:"objects"`
	}
	if err := r.decode(req, &answer); err != nil {
		return nil, err
	}
	if len(answer.Objects) == 0 || answer.Objects[0].Actions["download"].URL == "" {
		return nil, fail(ErrNotFound, "the server does not have it")
	}
	if req, err = r.lfsRequest(ctx, http.MethodGet, answer.Objects[0].Actions["download"], nil); err != nil {
		return nil, err
	}
	resp, err := r.do(req)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (r *remote) lfsRequest(ctx context.Context, method string, action lfsAction, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, action.URL, bytes.NewReader(body))
	if err == nil {
		err = r.authorize(req)
	}
	if err != nil {
		return nil, err
	}
	for name, value := range action.Header {
		req.Header.Set(name, value)
	}
	return req, nil
}

// lfsEndpoint finds the LFS server as git-lfs does: beside the repository, unless an SSH server names another.
func (r *remote) lfsEndpoint(ctx context.Context) (lfsAction, error) {
	base := &url.URL{Scheme: r.url.Scheme, Host: r.url.Host}
	if r.url.Scheme != "http" && r.url.Scheme != "https" {
		base = &url.URL{Scheme: "https", Host: r.url.Hostname()}
	}
	base.Path = strings.TrimSuffix("/"+strings.Trim(r.url.Path, "/"), ".git") + ".git/info/lfs"
	endpoint := lfsAction{URL: base.String()}
	if r.url.Scheme != "ssh" {
		return endpoint, nil
	}
	s, err := r.runSSH(ctx, "git-lfs-authenticate", "download")
	if err != nil {
		return endpoint, err
	}
	defer s.close()
	return endpoint, s.explain(ctx, json.UnmarshalRead(capped(s.out, 1<<20, "the server's answer"), &endpoint))
}
