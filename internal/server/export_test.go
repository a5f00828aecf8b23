package server

// Patterns returns the pattern of each route that the server has, and whether it needs no login.
func Patterns() map[string]bool {
	patterns := map[string]bool{}
	for _, r := range new(server).routes() {
		patterns[r.pattern()] = r.public
	}
	return patterns
}
