package main

import (
	"os"
	"os/exec"
	"syscall"
)

func shellCommand(text string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /D /S /C "` + text + `"`}
	return cmd
}

// On Windows, a processGroup is only the shell that was started last.
type processGroup struct{ last *os.Process }

func (g *processGroup) start(cmd *exec.Cmd) error {
	err := cmd.Start()
	g.last = cmd.Process
	return err
}

func (g *processGroup) terminate() { g.kill() }

func (g *processGroup) kill() {
	if g.last != nil {
		_ = g.last.Kill() // it may have exited
	}
}

func isBrokenPipe(*os.File) bool { return false }
