//go:build !unix

package plugin

import "os/exec"

func runGroup(cmd *exec.Cmd) error { return cmd.Run() }
