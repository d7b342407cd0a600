//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/legate-mesh/legate/e2e/harness"
)

// rawMessages sends messages that are already encoded, which spares this module etcd's client.
type rawMessages struct{}

func (rawMessages) Name() string                        { return "proto" }
func (rawMessages) Marshal(message any) ([]byte, error) { return message.([]byte), nil }
func (rawMessages) Unmarshal(data []byte, into any) error {
	*into.(*[]byte) = bytes.Clone(data)
	return nil
}

// etcdPuts is kvPuts on three members of etcd, over its own gRPC API.
func etcdPuts(t *testing.T) []float64 {
	var clients, peers, initial [3]string
	for i := range clients {
		clients[i], peers[i] = harness.Loopback(harness.Port(t)), "http://"+harness.Loopback(harness.Port(t))
		initial[i] = fmt.Sprintf("m%d=%s", i, peers[i])
	}
	var members [3]*harness.Process
	for i := range members {
		members[i] = harness.Start(t, harness.Command{Path: harness.Tool(t, "etcd"), Args: []string{
			fmt.Sprint("--name=m", i), "--data-dir=" + t.TempDir(), "--logger=zap", "--initial-cluster=" + strings.Join(initial[:], ","),
			"--listen-client-urls=http://" + clients[i], "--advertise-client-urls=http://" + clients[i],
			"--listen-peer-urls=" + peers[i], "--initial-advertise-peer-urls=" + peers[i],
		}})
	}
	leader := ""
	harness.Eventually(t, "etcd to elect a leader", func() error {
		for i, member := range members {
			if strings.Contains(member.Log(), "became leader at term") {
				leader = clients[i]
				return nil
			}
		}
		return fmt.Errorf("none leads")
	})
	conn, err := grpc.NewClient("passthrough:///"+leader, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	harness.Check(t, err)
	defer func() { _ = conn.Close() }()
	put := func(_, n int) error {
		// A PutRequest has its key as field 1, and its value as field 2.
		message := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), fmt.Sprint("bench/", n))
		message = protowire.AppendString(protowire.AppendTag(message, 2, protowire.BytesType), kvValue)
		return conn.Invoke(t.Context(), "/etcdserverpb.KV/Put", message, new([]byte), grpc.ForceCodec(rawMessages{}))
	}
	harness.Eventually(t, "etcd to take a write", func() error { return put(0, 0) })
	count, rate := hammer(t, kvWriters, put)

	// A RangeRequest has its first key as field 1, its end as field 2, and keys_only as field 8.
	list := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), "bench/1")
	list = protowire.AppendString(protowire.AppendTag(list, 2, protowire.BytesType), "bench0")
	list = protowire.AppendVarint(protowire.AppendTag(list, 8, protowire.VarintType), 1)
	var keys []byte
	harness.Check(t, conn.Invoke(t.Context(), "/etcdserverpb.KV/Range", list, &keys, grpc.ForceCodec(rawMessages{}), grpc.MaxCallRecvMsgSize(1<<30)))
	harness.Check(t, holds("bench/", count)(keys))
	return []float64{rate}
}
