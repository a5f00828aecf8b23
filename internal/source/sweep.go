package source

import (
	"io/fs"
	"path/filepath"
	"time"
)

// keptWhenFull is how long what is unused stays while room is short. No download takes as long.
const keptWhenFull = 2 * downloadTime

// makeRoom is called when a write has failed.
func (s *Store) makeRoom() { signal(s.full) }

// wrote has the data directory measured whenever it may have grown by a sixteenth of its limit.
func (s *Store) wrote(bytes int64) {
	if s.written.Add(bytes) > s.options.MaxDisk/16 {
		s.written.Store(0)
		signal(s.grown)
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// sweep drops what has not been used for long, and while room is short, what has not been used lately.
func (s *Store) sweep() {
	ticker := time.NewTicker(s.options.KeepUnused / 4)
	defer ticker.Stop()
	for {
		full := false
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		case <-s.grown:
		case <-s.full:
			full = true
		}
		age := s.options.KeepUnused
		if full || sizeOf(s.dir) > s.options.MaxDisk {
			age = min(age, keptWhenFull)
		}
		s.expire(time.Now().Add(-age))
	}
}

func (s *Store) expire(before time.Time) {
	s.tokens.issuing.expire(before, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.repositories {
		if r.used.Load() < before.Unix() {
			s.drop(r)
		} else {
			r.content.expire(before)
		}
	}
}

// sizeOf returns the bytes of the files below dir. Those that go meanwhile are passed over.
func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return nil
	})
	return size
}
