package jobspec

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

const sample = "testdata/shop.nomad.hcl"

func readSample(t testing.TB) string {
	data, err := os.ReadFile(sample)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// place allocates a job's first group as its second instance.
func place(t *testing.T, text string, inputs Inputs) (*Job, Allocation) {
	t.Helper()
	job, err := Parse("job.hcl", []byte(text), inputs)
	if err != nil {
		t.Fatal(err)
	}
	allocation, err := job.Groups[0].Allocate(Placement{
		ID: "abcdef01-2345", Index: 1, IP: "10.0.0.7", Dir: "/run/a", Node: model.Node{Node: "n1", Datacenter: "dc1"},
		Ports: map[string]int{"http": 20001, "admin-ui": 20002, "db": 20003},
	})
	if err != nil {
		t.Fatal(err)
	}
	return job, allocation
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestAnInstanceGetsItsPortsAndVariables(t *testing.T) {
	job, a := place(t, readSample(t), Inputs{Vars: map[string]string{"copies": "3"}})
	same(t, "count", job.Groups[0].Count, 3)

	web, worker := a.Tasks[0], a.Tasks[1]
	same(t, "args", web.Args, []string{"-listen", "10.0.0.7:20001", "-db", "127.0.0.1:20003", "hello, SHOP 1", "${HOME}"})
	same(t, "env", web.Env, map[string]string{"ADMIN": "20002", "GREETING": "hello, SHOP 1", "NODE": "n1", "WORKERS": "4"})
	same(t, "meta", web.Runtime["NOMAD_META_TEAM"], "blue")
	same(t, "label", web.Runtime["NOMAD_PORT_admin_ui"], "20002")
	same(t, "the group's restart", web.Restart, Restart{Attempts: 5, Interval: 30 * time.Minute, Delay: time.Second})
	same(t, "the task's restart", worker.Restart, Restart{Attempts: 5, Interval: time.Minute, Delay: time.Second, Wait: true})
	same(t, "kill_signal", worker.KillSignal, syscall.SIGTERM)

	sidecar, native := a.Services[0].Definition, a.Services[1]
	same(t, "ID", sidecar.ID, "web-abcdef01")
	same(t, "tags", sidecar.Tags, []string{"copy-1"})
	same(t, "check", sidecar.Checks[0].HTTP, "http://10.0.0.7:20001/health?deep=1")
	same(t, "upstream", sidecar.Connect.SidecarService.Proxy.Upstreams[0].LocalBindPort, 20003)
	same(t, "a variable as a port", native.Definition.Port, 20002)
	same(t, "a check's task", native.Scripts[0].Task, "worker")
	same(t, "what the agent runs of a script", native.Definition.Checks[0].Type(), model.CheckTTL)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := readSample(t)
	_, want := place(t, clean, Inputs{})
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(clean) {
		utf16 = append(utf16, c, 0)
	}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\ufeff" + clean, "UTF-16": string(utf16), "no last line end": strings.TrimSpace(clean),
	} {
		_, got := place(t, text, Inputs{})
		same(t, name, got, want)
	}
}

const okTask = "task \"t\" {\ndriver = \"raw_exec\"\nconfig { command = \"true\" }\n}\n"

// inGroup puts text on line 3 of a job.
func inGroup(text string) string { return "job \"j\" {\ngroup \"g\" {\n" + text + "\n}\n}" }

func TestTheOnlyTaskIsImplied(t *testing.T) {
	_, a := place(t, inGroup("service {\nconnect { native = true }\ncheck {\ntype = \"script\"\ncommand = \"true\"\n}\n}\n"+okTask), Inputs{})
	same(t, "service", a.Services[0].Task, "t")
	same(t, "check", a.Services[0].Scripts[0].Task, "t")
	same(t, "name", a.Services[0].Definition.Name, "j-g")
}

func TestEachFaultIsReportedOnceWithItsLine(t *testing.T) {
	const native = "service {\nconnect { native = true }\n}\n"
	for text, want := range map[string]string{
		"":                                                                        "1: there is no job",
		"a = <<EOT \nls | wc 'x'\nEOT":                                            "1: a heredoc starts with",
		`{"Job": {}}`:                                                             "1: this is JSON",
		"job \"j\" {\n\xff}":                                                      "2: this is not UTF-8",
		"job \"j\" {\ngroup = \n}":                                                "2: Invalid expression",
		"a = " + strings.Repeat("[", 1e5):                                         "1: nested deeper",
		"a = " + strings.Repeat("!", 1e5):                                         "1: more operators",
		"variable \"v\" {}\n" + inGroup(okTask):                                   "1: variable \"v\" has no default",
		"locals { a = local.a }\n" + inGroup(okTask):                              "1: Unsupported attribute",
		inGroup(""):                                                               `2: group "g" has no task`,
		inGroup("cuont = 2\n" + okTask):                                           "3: cuont is not a setting of group that `legate run` knows (did you mean count?)",
		inGroup("count = -1\n" + okTask):                                          `3: count is "-1"`,
		inGroup("count = var.n\n" + okTask):                                       "3: Unsupported attribute",
		inGroup("restart = 2\n" + okTask):                                         "3: restart is a block",
		inGroup("restart { delay = 5 }\n" + okTask):                               `3: delay is "5": use a duration`,
		inGroup(okTask + okTask):                                                  `7: task "t" is already on line 3`,
		inGroup(strings.Replace(okTask, `"t"`, `"../t"`, 1)):                      "3: task \"../t\": the name must do for a directory",
		inGroup("service { port = \"web\" }\n" + okTask):                          `3: port "web" is neither`,
		inGroup("service { port = \"${NOMAD_PORT_web}\" }\n" + okTask):            "3: ${NOMAD_PORT_web} names no port",
		inGroup("service { tags = [null] }\n" + okTask):                           "3: tags must be a list of strings",
		inGroup("service { task = \"u\" }\n" + okTask):                            `3: task "u" is not in group "g", which has "t"`,
		inGroup("service { address = \"0.0.0.0\" }\n" + okTask):                   "3: service \"j-g\": Invalid service address",
		inGroup("service {\ncheck { type = \"tcp\" }\n}\n" + okTask):              "4: this check needs a port",
		inGroup(native + native + okTask):                                         `6: task "t" already is the native service on line 3`,
		inGroup(native + okTask + strings.Replace(okTask, `"t"`, `"u"`, 1)):       `3: native service "j-g" needs task = NAME, since group "g" has several: "t", "u"`,
		inGroup("count = 2\nnetwork {\nport \"a\" { static = 80 }\n}\n" + okTask): "5: port a is fixed at 80, which 2 instances cannot share",
		inGroup("network {\nport \"a\" { static = 80 }\nport \"b\" { static = 80 }\n}\n" + okTask): "5: port b is fixed at 80, which port a on line 4 has too",
	} {
		_, err := Parse("job.hcl", []byte(text), Inputs{})
		if faults, _ := errors.AsType[Faults](err); len(faults) != 1 || !strings.HasPrefix(err.Error(), "job.hcl:"+want) {
			t.Errorf("%.200q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAllThatNeedsNomadIsRefusedTogether(t *testing.T) {
	_, err := Load("testdata/nomad-only.nomad.hcl", Inputs{})
	var got []string
	faults, _ := errors.AsType[Faults](err)
	for _, fault := range faults {
		what, _, _ := strings.Cut(fault.Err.Error(), " needs Nomad")
		got = append(got, fmt.Sprint(fault.Line, " ", what))
	}
	same(t, "faults", got, []string{"2 constraint", "3 affinity", "4 spread", `7 network mode "bridge"`, `10 driver "docker"`, "12 template", "13 vault"})
}

func TestInputsGiveVariablesTheirValues(t *testing.T) {
	text := "variable \"a\" {}\nvariable \"b\" { default = \"no\" }\nvariable \"more\" { type = list(string) }\n" +
		inGroup("task \"t\" {\ndriver = \"raw_exec\"\nconfig {\ncommand = \"echo\"\nargs = concat([var.a, var.b], [for x in var.more : upper(x)])\n}\n}")
	inputs := Inputs{Vars: map[string]string{"a": "flag", "more": `["x"]`}, Getenv: func(name string) string { return name }}
	_, a := place(t, text, inputs)
	same(t, "args", a.Tasks[0].Args, []string{"flag", "NOMAD_VAR_b", "X"})

	inputs.Vars["c"] = "1"
	if _, err := Parse("job.hcl", []byte(text), inputs); err == nil || !strings.Contains(err.Error(), "-var c") {
		t.Errorf("a variable that is not declared: %v", err)
	}
}

func TestADamagedFileIsReadOrRefusedByLine(t *testing.T) {
	clean := strings.Split(readSample(t), "\n")
	values := []string{"null", "[]", "{}", "[[1]]", "{ a = null }", "true", "-1", "1.5", `""`, "x.y[0]", "var", "local.none", `"${NOMAD_PORT_none}"`}
	rapid.Check(t, func(t *rapid.T) {
		lines := slices.Clone(clean)
		for range rapid.IntRange(1, 6).Draw(t, "changes") {
			i := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
			if name, _, assigns := strings.Cut(lines[i], "="); assigns && !strings.Contains(name, "{") {
				lines[i] = name + "= " + rapid.SampledFrom(values).Draw(t, "value")
			}
		}
		_, err := Parse("job.hcl", []byte(strings.Join(lines, "\n")), Inputs{})
		faults, _ := errors.AsType[Faults](err)
		if err != nil && len(faults) == 0 || slices.ContainsFunc(faults, func(f *document.Error) bool { return f.Line < 1 || f.Line > len(lines) }) {
			t.Fatalf("a fault has no line: %v", err)
		}
	})
}
