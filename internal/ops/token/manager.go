package token

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/authn"
	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

// ResetFile is the file in the leader's data directory that allows another bootstrap.
const ResetFile = "acl-bootstrap-reset"

// Manager changes the ACL system. It works on the leader.
type Manager struct {
	store      *state.Store
	log        state.Log
	logger     *slog.Logger
	datacenter string
	resetPath  string
	methods    *authn.Methods
	leases     *leader.LeaseClock
}

// NewManager returns a Manager. resetPath is where ResetFile would be, or empty with no data directory.
func NewManager(cluster leader.Cluster, datacenter, resetPath string) *Manager {
	return &Manager{
		store: cluster.Store, log: cluster.Log, logger: cluster.Logger,
		datacenter: datacenter, resetPath: resetPath, methods: authn.NewMethods(), leases: leader.NewLeaseClock(cluster),
	}
}

// remove applies a deletion for a caller with acl:write.
func (m *Manager) remove(ctx context.Context, caller ops.Caller, cmd state.Command) error {
	if err := caller.Rights.Require(mayWrite); err != nil {
		return err
	}
	_, err := m.log.Apply(ctx, cmd)
	return err
}

func managementToken(secret, description string) *model.Token {
	return &model.Token{
		AccessorID: model.NewID(), SecretID: secret, Description: description,
		Grants: model.Grants{Policies: []model.ACLLink{{ID: model.ManagementPolicyID}}},
	}
}

// Bootstrap makes the first management token, with secret if that is not empty.
func (m *Manager) Bootstrap(ctx context.Context, secret string) (*model.Token, error) {
	if secret == "" {
		secret = model.NewID()
	} else if err := model.ValidateTokenID("BootstrapSecret", secret); err != nil {
		return nil, err
	}
	reset, err := m.resetIndex()
	if err != nil {
		return nil, err
	}
	// Anyone may ask, so a refusal must not cost a write to the log.
	if err := m.store.View().CanBootstrap(reset); err != nil {
		return nil, err
	}
	token := managementToken(secret, "Bootstrap Token (Global Management)")
	outcome, err := m.log.Apply(ctx, &state.BootstrapACL{Token: token, ResetIndex: reset})
	if err != nil {
		return nil, err
	}
	m.logger.Info("the ACL system was bootstrapped", "accessor", token.AccessorID)
	if reset != 0 {
		if err := os.Remove(m.resetPath); err != nil {
			m.logger.Warn("the bootstrap reset file is spent, and could not be removed", "error", err)
		}
	}
	return outcome.View.Token(token.AccessorID), nil
}

// resetIndex returns the index in ResetFile, or zero if there is no such file.
func (m *Manager) resetIndex() (uint64, error) {
	data, err := os.ReadFile(m.resetPath)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	var index uint64
	if err == nil {
		data, err = document.Text(data)
	}
	if err == nil {
		index, err = strconv.ParseUint(strings.TrimSpace(string(data)), 10, 64)
	}
	if err != nil {
		return 0, model.Refused("the leader's file %s cannot be read as an index: write the reset index into it, and nothing else", ResetFile)
	}
	return index, nil
}

// Duties returns the leader's part in the ACL system: the built-in objects, with
// the initial management token if its secret is given, and expiry.
func Duties(cluster leader.Cluster, initialManagement string) []leader.Duty {
	setUp := func(ctx context.Context) error {
		cmd := &state.InitACL{Policies: acl.BuiltInPolicies()}
		if initialManagement != "" {
			cmd.Management = managementToken(initialManagement, "Initial Management Token")
		}
		_, err := cluster.Log.Apply(ctx, cmd)
		return err
	}
	return []leader.Duty{
		{Name: "set up ACLs", Establish: setUp},
		cluster.Expiry("expire tokens", state.TokensTopic, (*state.View).NextExpiry, &state.ExpireTokens{}),
	}
}
