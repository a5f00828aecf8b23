//go:build unix

package plugin

import (
	"os/exec"
	"syscall"
)

// runGroup runs a command. If it is cancelled, its children are told to stop with it, and then made to.
func runGroup(cmd *exec.Cmd) error {
	cancelled := false
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		cancelled = true
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}
	err := cmd.Run()
	if cancelled {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if all have gone
	}
	return err
}
