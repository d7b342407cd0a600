package cli

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/tlsconf"
)

func joinTokenCommands() []Command {
	return []Command{{
		Name:     "join-token",
		Synopsis: "Make and manage the tokens with which nodes join",
		Example:  "legate join-token create",
	}, {
		Name:     "join-token create",
		Synopsis: "Make a token that lets a node join",
		Help: "Prints the token on standard output, and the command to run on the node on standard error. The token is shown only once.\n\n" +
			"An https:// address is verified with the node's system roots. If its certificate is from a private CA, " +
			"give -ca-file as well: that CA is then put in the token.",
		Example: "legate join-token create\n# Through an ingress, for up to 20 nodes\n" +
			"legate join-token create -address https://legate.example.com -uses 20 -ttl 1h",
		Setup: setUpJoinTokenCreate,
	}, {
		Name:     "join-token inspect",
		Synopsis: "Show what a join token holds, without its secret",
		Args:     "TOKEN",
		Help:     "TOKEN may be @FILE, or - for standard input. No agent is asked.",
		Example:  "legate join-token inspect @token.txt",
		Setup:    setUpJoinTokenInspect,
	}, {
		Name:     "join-token list",
		Synopsis: "List the join tokens that have not been revoked",
		Example:  "legate join-token list",
		Setup:    setUpJoinTokenList,
	}, {
		Name:     "join-token revoke",
		Synopsis: "Stop a join token from admitting more nodes",
		Args:     "ID",
		Help:     "The token itself may stand for its ID. Nodes that have joined stay: remove one with force-leave -prune.",
		Example:  "legate join-token revoke 3f2a9c0d41b7e658",
		Setup:    setUpJoinTokenRevoke,
	}}
}

func setUpJoinTokenCreate(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	var request model.JoinTokenRequest
	f.StringVar(&request.Address, "address", "", "Where the node dials: the `URL` of an ingress, or HOST[:PORT] of a server's cluster port. "+
		"Default: the ingress that this command goes through, or else the leader's cluster port.")
	role := f.String("role", string(model.RoleClient), "The node's `role`: client or server.")
	f.StringVar(&request.Node, "node", "", "The only node `name` that the token admits. It is needed to replace a dead node of that name.")
	ttl := f.Duration("ttl", model.DefaultJoinTokenTTL, "How long the token can be used.")
	f.IntVar(&request.Uses, "uses", model.DefaultJoinTokenUses, "How many nodes the token admits.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if *ttl <= 0 || request.Uses < 1 {
			return Failf(1, "Error: -ttl must be positive, and -uses at least 1")
		}
		request.Role, request.TTL = model.AgentRole(*role), model.Duration(*ttl)
		if request.Address == "" {
			request.Address = ingressOf(ctx, agent)
		}
		if agent.CAFile != "" && strings.HasPrefix(strings.ToLower(request.Address), "https://") {
			text, err := tlsconf.ReadPEM(agent.CAFile)
			if err != nil {
				return err
			}
			request.CACert = certificatesIn(text)
		}
		var issued model.IssuedJoinToken
		if _, err := client.Raw().Write("/v1/join-token", request, &issued, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return Failf(1, "Error creating the join token: %v", err)
		}
		if format.IsJSON() {
			return c.JSON(issued)
		}
		c.Println(issued.Token)
		adviseJoin(c, &issued)
		return nil
	})
}

// ingressOf returns the URL through which the command reaches the cluster, if a
// node could join through it with nothing but the token.
func ingressOf(ctx context.Context, agent *AgentFlags) string {
	cfg, err := agent.Config()
	if err != nil || cfg.Scheme != "https" && cfg.PathPrefix == "" {
		return ""
	}
	if t := cfg.TLSConfig; t.CertFile != "" || t.Address != "" || t.InsecureSkipVerify || t.CAPath != "" || t.CAFile != agent.CAFile {
		return ""
	}
	url := cfg.Scheme + "://" + cfg.Address + cfg.PathPrefix
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+link.Route, nil)
	if err != nil {
		return ""
	}
	response, err := cfg.HttpClient.Do(request)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get(link.RouteHeader) != string(model.RoleServer) {
		return ""
	}
	return url
}

// certificatesIn leaves behind any private key that shares the file.
func certificatesIn(text []byte) string {
	var certificates []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return string(certificates)
}

func adviseJoin(c *Console, issued *model.IssuedJoinToken) {
	flags := ""
	if issued.Role == model.RoleServer {
		flags += " -server"
	}
	if issued.Node != "" {
		flags += " -node " + shellWord(issued.Node)
	}
	c.Warnf("\nOn the new node, run:\n\n  legate agent%s -data-dir /var/lib/legate -join-token %s\n", flags, issued.Token)
	c.Warnf("Token %s admits %d %s node(s) through %s until %s.",
		issued.ID, issued.Uses, issued.Role, issued.Address, issued.ExpirationTime.Format(time.RFC3339))
	if !issued.ACLEnabled {
		c.Warnf("Warning: ACLs are off, so an ingress in front of the servers exposes the whole API to anyone who can reach it.")
	}
}

// shellWord quotes text unless a shell would take it as it is.
func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func readJoinToken(c *Console, arg string) (*link.Token, error) {
	text, err := c.Data(arg)
	if err != nil {
		return nil, err
	}
	if text, err = document.Text(text); err != nil {
		return nil, err
	}
	return link.ParseToken(string(text))
}

func setUpJoinTokenInspect(f *Flags) Action {
	format := f.Format()
	return func(_ context.Context, c *Console, args []string) error {
		token, err := readJoinToken(c, args[0])
		if err != nil {
			return err
		}
		shown := struct {
			ID, Address    string
			Role           model.AgentRole
			Node           string
			ExpirationTime time.Time
			ClusterCA      link.Fingerprint
			IngressCAs     []string // empty: the system's roots
		}{token.ID(), token.Address.Target, token.Role, token.Node, token.Expires, token.Cluster, []string{}}
		roots, _ := token.Address.Roots() // ParseToken has read them
		for _, root := range roots {
			shown.IngressCAs = append(shown.IngressCAs, root.Subject.String())
		}
		expires := token.Expires.Format(time.RFC3339)
		if time.Now().After(token.Expires) {
			expires += " (expired)"
		}
		rows := [][]string{
			{"ID:", shown.ID}, {"Address:", shown.Address}, {"Role:", string(shown.Role)}, {"Node:", cmp.Or(shown.Node, "(any)")},
			{"Expires:", expires}, {"Cluster CA:", "sha256:" + shown.ClusterCA.String()},
		}
		if strings.HasPrefix(shown.Address, "https://") {
			rows = append(rows, []string{"Ingress CA:", cmp.Or(strings.Join(shown.IngressCAs, "; "), "(none: the system's roots)")})
		}
		return format.Print(c, shown, nil, rows)
	}
}

func setUpJoinTokenList(f *Flags) Action {
	agent, format := f.Cluster(), f.Format()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		var tokens []*model.JoinToken
		if _, err := client.Raw().Query("/v1/join-tokens", &tokens, agent.Query().WithContext(ctx)); err != nil {
			return Failf(1, "Error listing the join tokens: %v", err)
		}
		var rows [][]string
		for _, t := range tokens {
			status := "active"
			if t.Used >= t.Uses {
				status = "spent"
			} else if time.Now().After(t.ExpirationTime) {
				status = "expired"
			}
			rows = append(rows, []string{
				t.ID, string(t.Role), cmp.Or(t.Node, "(any)"), strconv.Itoa(t.Used) + "/" + strconv.Itoa(t.Uses),
				t.ExpirationTime.Format(time.RFC3339), status,
			})
		}
		return format.Print(c, tokens, []string{"ID", "Role", "Node", "Used", "Expires", "Status"}, rows)
	})
}

func setUpJoinTokenRevoke(f *Flags) Action {
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		id := args[0]
		if !model.IsJoinTokenID(id) { // a token must not travel in a path, where an ingress would log it
			token, err := readJoinToken(c, id)
			if err != nil {
				return fmt.Errorf("the argument is not an ID from legate join-token list, and %w", err)
			}
			id = token.ID()
		}
		if _, err := client.Raw().Delete("/v1/join-token/"+id, new(api.QueryOptions).WithContext(ctx)); err != nil {
			return Failf(1, "Error revoking the join token: %v", err)
		}
		c.Println("Revoked join token " + id)
		return nil
	})
}
