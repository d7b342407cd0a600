package agent

import (
	"context"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/consensus"
	"github.com/legate-mesh/legate/internal/datadir"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

func (w *wiring) wireDataDir(context.Context) (err error) {
	if w.Config.Dev {
		w.dir = datadir.Ephemeral()
	} else if w.dir, err = datadir.Open(w.Config.DataDir); err != nil {
		return err
	}
	w.onClose(func() { w.closed("the data directory", w.dir.Close()) })
	if w.Config.Server {
		w.store = state.NewStore()
	}
	if w.nodeID, err = w.dir.NodeID(w.Config.NodeID); err != nil {
		return err
	}
	return w.recallEncryptKey()
}

func (w *wiring) recallEncryptKey() error {
	if w.Config.DisableKeyringFile {
		return w.dir.Remove(datadir.EncryptKeyFile)
	}
	key, err := w.dir.EncryptKey(string(w.Config.Encrypt))
	if err != nil || key == string(w.Config.Encrypt) {
		return err
	}
	w.Logger.Info("using the encrypt key of an earlier start; -disable-keyring-file forgets it")
	recalled := *w.Config
	recalled.Encrypt = config.Secret(key)
	w.Config = &recalled
	return nil
}

// closed logs a failure to close something, which can no longer be mended.
func (w *wiring) closed(what string, err error) {
	if err != nil {
		w.Logger.Warn("closing "+what+" failed", "error", err)
	}
}

func (w *wiring) wireConsensus(context.Context) (err error) {
	cfg := w.Config
	if !cfg.Server {
		return nil
	}
	w.raft, err = consensus.Open(consensus.Config{
		ID: w.nodeID, Dir: w.dir, Store: w.store, Network: w.raftNetwork, Logger: telemetry.Named(w.Logger, "raft"),
		Bootstrap: cfg.Bootstrap, Multiplier: cfg.Performance.RaftMultiplier, RestoreLimit: cfg.Limits.RestoreMaxSize,
		Compaction: consensus.Compaction{
			Interval: cfg.RaftSnapshotInterval, Threshold: cfg.RaftSnapshotThreshold, TrailingLogs: cfg.RaftTrailingLogs,
		},
	})
	if err != nil {
		return err
	}
	w.log = w.raft
	w.onClose(func() { w.closed("the Raft log", w.raft.Close()) })
	w.run("raft", w.raft.Wait)
	return nil
}

func (w *wiring) wireLeader(context.Context) error {
	if !w.Config.Server {
		return nil
	}
	w.run("leader", func(ctx context.Context) error {
		w.raft.Lead(ctx, func(term context.Context) {
			defer w.relay.EndTerm()
			leader.Serve(term, w.duties, func() { w.relay.SetTerm(term) }, w.Logger)
		})
		return nil
	})
	return nil
}
