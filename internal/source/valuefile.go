package source

import (
	"context"
	"io"
	"time"
)

const maxValueFileSize = 16 << 20

// ValueFile downloads a file that a render names by its URL, such as Helm's values. It sends no credentials but those
// in the URL. notBefore and the errors are those of Resolve.
func (s *Store) ValueFile(ctx context.Context, address string, notBefore time.Time) ([]byte, error) {
	s.mu.Lock()
	r, err := s.open(repositoryKey{kind: kindFile, url: address})
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	snapshot, err := r.content.resolve(ctx, Ref{}, r.fresh(notBefore))
	if err != nil {
		return nil, r.named(err)
	}
	return snapshot.Tree.ReadFile("file")
}

// A webFile is a repository of one file.
type webFile struct {
	*repository
	file memo[struct{}, Snapshot]
}

func (w *webFile) resolve(ctx context.Context, _ Ref, notBefore time.Time) (Snapshot, error) {
	return w.file.latest(ctx, struct{}{}, notBefore, func(Snapshot) (snapshot Snapshot, err error) {
		err = w.call("", lookupTime, func(ctx context.Context, r *remote) error {
			resp, err := r.get(ctx, r.url, r.authorize)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			data, err := io.ReadAll(capped(resp.Body, maxValueFileSize, "the file"))
			snapshot.Tree = Files(map[string][]byte{"file": data})
			return err
		})
		return snapshot, err
	})
}

func (w *webFile) forget(Ref)       {}
func (w *webFile) expire(time.Time) {}
func (w *webFile) close()           {}
