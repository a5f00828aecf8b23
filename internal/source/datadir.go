package source

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// claimFolder returns a folder for one Store, and the function that removes it. A lock beside each folder shows that
// its Store lives, so that several can share dataDir. A disk that fails here is reported when it is first needed.
func claimFolder(dataDir string, work *sync.WaitGroup) (dir string, release func()) {
	parent, prefix := filepath.Join(dataDir, "sources"), ""
	if dataDir == "" {
		// A folder of a fixed name here could be one that another user has made.
		parent, prefix = os.TempDir(), "plumb-sources-"
	}
	if absolute, err := filepath.Abs(parent); err == nil {
		parent = absolute
	}
	_ = os.MkdirAll(parent, 0o700)
	others, _ := os.ReadDir(parent)
	dir = filepath.Join(parent, prefix+rand.Text())
	lock := lockOf(dir)
	_ = lock.Lock()
	work.Go(func() {
		for _, entry := range others {
			// A lock without a folder may be one that another Store is about to take.
			if name, ours := strings.CutPrefix(entry.Name(), prefix); ours && isClaimed(name) {
				other := filepath.Join(parent, entry.Name())
				lock := lockOf(other)
				if free, _ := lock.TryLock(); free {
					removeFolder(other, lock)
				}
			}
		}
	})
	return dir, func() { removeFolder(dir, lock) }
}

// lockOf has only half of the folder's random name, so that nobody can make that folder first.
func lockOf(dir string) *flock.Flock { return flock.New(dir[:len(dir)-len(rand.Text())/2] + ".lock") }

// isClaimed reports whether a name is one that claimFolder gives. Anything else in its place is the user's.
func isClaimed(name string) bool {
	return len(name) == len(rand.Text()) && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

func removeFolder(dir string, lock *flock.Flock) {
	os.RemoveAll(dir)
	lock.Close()
	os.Remove(lock.Path())
}
