// Command plumb keeps Kubernetes clusters equal to what git says.
package main

import (
	"os"

	"github.com/plumbcd/plumb/internal/cli"
)

func main() { os.Exit(cli.Main()) }
