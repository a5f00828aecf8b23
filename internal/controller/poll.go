package controller

import (
	"context"
	"hash/maphash"
	"time"

	"github.com/plumbcd/plumb/internal/store"
)

// poll looks at every source once in each interval, for repositories that send no push events.
func (c *Controller) poll(ctx context.Context, settingsChanged <-chan struct{}) {
	for last := time.Now(); ; {
		var due <-chan time.Time
		current := c.loader.Settings()
		if current.Poll > 0 {
			due = time.After(time.Until(last.Add(current.Poll)))
		}
		select {
		case <-ctx.Done():
			return
		case <-settingsChanged:
		case last = <-due:
			c.pollAll(current.Jitter)
		}
	}
}

var jitterSeed = maphash.MakeSeed()

// pollAll spreads the repositories over the jitter, but keeps each one's Applications together: one lookup serves them.
func (c *Controller) pollAll(jitter time.Duration) {
	byRepository := map[string][]store.Name{}
	for _, app := range c.store.Apps.All() {
		if sources := app.Spec.AllSources(); len(sources) > 0 {
			byRepository[sources[0].RepoURL] = append(byRepository[sources[0].RepoURL], store.NameOf(&app.Meta))
		}
	}
	for url, names := range byRepository {
		time.AfterFunc(time.Duration(maphash.String(jitterSeed, url)%uint64(jitter+1)), func() {
			now := time.Now()
			for _, name := range names {
				c.wake(name, work{notBefore: now})
			}
		})
	}
}
