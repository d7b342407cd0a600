package model_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
)

func readService(t *testing.T, text string) (*model.ServiceDefinition, error) {
	t.Helper()
	root, err := document.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	def := new(model.ServiceDefinition)
	if err := document.Decode(root, def); err != nil {
		return nil, err
	}
	return def, def.Validate()
}

func TestBadServiceDefinitionsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                                       "Missing service name",
		`{"name":"consul"}`:                        "reserved",
		`{"name":"a","port":70000}`:                "Port 70000",
		`{"name":"a","address":"0.0.0.0"}`:         "Address",
		`{"name":"a","meta":{"consul-x":""}}`:      "Meta",
		`{"name":"a","weights":{"passing":0}}`:     "Weights",
		`{"name":"a","namespace":"x"}`:             "Namespace",
		`{"name":"a","check":{"name":"x"}}`:        "set one of HTTP",
		`{"name":"a","check":{"ttl":"-1s"}}`:       "TTL must not be negative",
		`{"name":"a","check":{"tcp":"h:1"}}`:       "Interval",
		`{"name":"a","check":{"os_service":"ab"}}`: "OSService",

		`{"name":"a","check":{"tcp":"h:1","ttl":"1s","interval":"1s"}}`:                          "TCP and TTL",
		`{"name":"a","check":{"tcp":"h","interval":"1s"}}`:                                       `TCP "h"`,
		`{"name":"a","check":{"grpc":"h/x","interval":"1s"}}`:                                    "GRPC",
		`{"name":"a","check":{"http":"h:80/x","interval":"1s"}}`:                                 "HTTP must be a URL",
		`{"name":"a","check":{"http":"http://h","interval":"1s","header":{"A":["b\nc"]}}}`:       `Header "A"`,
		`{"name":"a","check":{"docker_container_id":"c","interval":"1s"}}`:                       "Args",
		`{"name":"a","check":{"ttl":"1s","status":"fluffy"}}`:                                    "Status",
		`{"name":"a","check":{"ttl":"1s","id":"serfHealth"}}`:                                    "reserved",
		`{"name":"a","check":{"ttl":"1s","failures_before_warning":2}}`:                          "FailuresBeforeWarning",
		`{"name":"a","checks":[{"ttl":"1s","id":"x"},{"ttl":"1s","CheckID":"x"}]}`:               "used twice",
		`{"name":"a","connect":{"sidecar_service":{"id":"x"}}}`:                                  "SidecarService.ID",
		`{"name":"a","connect":{"sidecar_service":{"connect":{"sidecar_service":{}}}}}`:          "nested",
		`{"name":"a","connect":{"sidecar_service":{"proxy":{"upstreams":[{"datacenter":""}]}}}}`: "Upstreams[0].DestinationName",
	} {
		if _, err := readService(t, text); model.KindOf(err) != model.KindInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an invalid request that mentions %q", text, err, want)
		}
	}
}

func TestCheckIDsOfAService(t *testing.T) {
	for text, want := range map[string][]string{
		`{"name":"a","check":{},"checks":null}`:                              nil,
		`{"name":"a","id":"b","check":{"ttl":"1s"}}`:                         {"service:b"},
		`{"name":"a","check":{},"checks":[{"ttl":"1s"}]}`:                    {"service:a"},
		`{"name":"a","check":{"ttl":"1s"},"checks":[{"ttl":"1s","id":"x"}]}`: {"service:a:1", "x"},
	} {
		def, err := readService(t, text)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, c := range def.AllChecks() {
			got = append(got, c.ID)
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: check IDs = %q, want %q", text, got, want)
		}
	}
}

func TestSidecarTakesItsDefaultsFromItsService(t *testing.T) {
	def, err := readService(t, `
		name = "web"
		id = "web1"
		port = 80
		address = "10.0.0.1"
		tags = ["a"]
		meta { k = "v" }
		connect { sidecar_service { proxy { upstreams = [{destination_name = "db", local_bind_port = 9}] } } }`)
	if err != nil {
		t.Fatal(err)
	}
	sidecar := def.Sidecar(21000)
	own := model.ServiceAddress{Address: "10.0.0.1", Port: 21000}
	want := &model.Service{
		Kind: "connect-proxy", ID: "web1-sidecar-proxy", Service: "web-sidecar-proxy", Port: 21000, Address: "10.0.0.1",
		Tags: []string{"a"}, Meta: map[string]string{"k": "v"}, Weights: model.Weights{Passing: 1, Warning: 1},
		TaggedAddresses: map[string]model.ServiceAddress{"lan_ipv4": own, "wan_ipv4": own},
		Proxy: model.Proxy{
			DestinationServiceName: "web", DestinationServiceID: "web1", LocalServiceAddress: "127.0.0.1", LocalServicePort: 80,
			Upstreams: []model.Upstream{{DestinationType: "service", DestinationName: "db", LocalBindPort: 9}},
		},
	}
	if got := sidecar.Service(); !got.SameAs(want) {
		t.Errorf("sidecar = %+v\nwant %+v", got, want)
	}
	checks := sidecar.AllChecks()
	if len(checks) != 2 || checks[0].TCP != "10.0.0.1:21000" || checks[1].AliasService != "web1" || checks[1].ID != "service:web1-sidecar-proxy:2" {
		t.Errorf("checks = %+v", checks)
	}
}

// setEveryField gives each field a value, so that omitempty hides none.
func setEveryField(v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("1s")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int:
		v.SetInt(1)
	case reflect.Float64:
		v.SetFloat(1)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("k"), reflect.Zero(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setEveryField(v.Index(0), depth)
	case reflect.Pointer:
		if depth > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			setEveryField(v.Elem(), depth-1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			setEveryField(v.Field(i), depth)
		}
	}
}

func decodeFull[Sent, Read any](t *testing.T) {
	t.Helper()
	var sent Sent
	setEveryField(reflect.ValueOf(&sent).Elem(), 5)
	body, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	if err := document.DecodeJSON(body, new(Read)); err != nil {
		t.Errorf("%T: %v", sent, err)
	}
}

func TestEveryFieldOfTheClientIsAccepted(t *testing.T) {
	decodeFull[api.AgentServiceRegistration, model.ServiceDefinition](t)
	decodeFull[api.AgentCheckRegistration, model.CheckDefinition](t)
}
