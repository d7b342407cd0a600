// Package jobspec reads the part of Nomad's job files that one machine can run.
//
// Load checks a whole file, and gives the groups with their counts and ports.
// The rest may depend on the ports that an instance gets, so Group.Allocate
// reads it again for each instance.
package jobspec

import (
	"syscall"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

// A Job is a job file that has no faults.
type Job struct {
	Name   string
	Groups []*Group
}

// A Group is tasks and services that run together, Count times.
type Group struct {
	Name  string
	Count int
	Ports []Port

	job    string
	meta   map[string]string // the job's and the group's
	source *block
	outer  Restart // the job's policy
}

// A Port is one that each instance of a group gets.
type Port struct {
	Label  string
	Static int    // 0: any free one
	Where  string // file and line
}

// A Placement is what one instance of a group has been given.
type Placement struct {
	ID    string
	Index int
	Node  model.Node
	IP    string
	Ports map[string]int // by label
	Dir   string         // holds a directory for each task, and SharedDir
}

// An Allocation is one instance of a group, with its variables filled in.
type Allocation struct {
	Services []Service
	Tasks    []Task
}

// A Service is a registration, valid and with its ID.
type Service struct {
	Definition model.ServiceDefinition
	// Task is the task that it belongs to, or empty for the group as a whole.
	Task    string
	Scripts []Script
}

// Native reports whether the service's task speaks the mesh's TLS itself.
func (s Service) Native() bool { return s.Definition.Connect != nil && s.Definition.Connect.Native }

// A Script is a check that runs as its task does. The agent has a TTL check with the same ID.
type Script struct {
	Check model.CheckDefinition
	Task  string
}

// A Task is a command to keep running.
type Task struct {
	Name    string
	Command string
	Args    []string
	Where   string // the file and line of Command
	// Dir is the task's own directory, and WorkDir where it starts.
	Dir, WorkDir string
	// Runtime holds the NOMAD_ variables, and Env the job's own, which win.
	Runtime, Env map[string]string

	Restart     Restart
	KillSignal  syscall.Signal // 0 if the job names none
	KillTimeout time.Duration
}

// Restart says how often a task that failed is started again.
type Restart struct {
	Attempts        int // within one Interval
	Interval, Delay time.Duration
	// Wait sits out the rest of the Interval once the attempts are spent, where otherwise the task fails.
	Wait bool
}

// The directories of a Placement and of a Task, as Nomad names them.
const (
	SharedDir  = "alloc"
	LocalDir   = "local"
	SecretsDir = "secrets"
)
