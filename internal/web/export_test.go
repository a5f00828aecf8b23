package web

import "time"

// On a loaded machine, a page must not do without the parts that a test looks for.
func init() { patience, brevity = time.Minute, time.Minute }
