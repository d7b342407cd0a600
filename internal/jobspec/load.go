package jobspec

import (
	"bytes"
	"errors"
	"os"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/legate-mesh/legate/internal/document"
)

// maxOperators bounds chains such as !!!!x, which the parser follows by recursion.
const maxOperators = 10_000

// Inputs give values to a file's variable blocks.
type Inputs struct {
	// Vars are by name, and each must be declared.
	Vars map[string]string
	// Getenv, if set, is asked for NOMAD_VAR_name. Vars win.
	Getenv func(string) string
}

// Load reads the job file at path. Its error is a Faults.
func Load(path string, inputs Inputs) (*Job, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Faults{{File: path, Err: errors.Unwrap(err)}}
	}
	defer func() { _ = file.Close() }()
	data, err := document.ReadAll(file)
	if err != nil {
		return nil, Faults{{File: path, Err: err}}
	}
	return Parse(path, data, inputs)
}

// Parse is Load for a file's content.
func Parse(name string, data []byte, inputs Inputs) (*Job, error) {
	f := &file{name: name, claimed: map[int]string{}}
	body := f.parse(data)
	if body == nil {
		return nil, f.takeFaults()
	}
	top := &block{file: f, kind: "the file", line: 1, body: body}
	f.readValues(top, inputs)
	jobs := top.labelled("job")
	top.finish()
	if len(jobs) == 0 {
		f.faultf(1, `there is no job "NAME" { } block`)
		return nil, f.takeFaults()
	}
	for _, extra := range jobs[1:] {
		extra.faultf("a file holds one job: move this one to a file of its own")
	}
	job := readJob(jobs[0])
	if err := f.takeFaults(); err != nil {
		return nil, err
	}
	return job, nil
}

// parse returns nil if the text is not HCL.
func (f *file) parse(data []byte) *hclsyntax.Body {
	text, err := document.Text(data)
	if err != nil {
		located, _ := errors.AsType[*document.Error](document.InFile(f.name, err))
		f.faults = append(f.faults, located)
		return nil
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		f.faultf(1, `this is JSON: write the job in HCL, as job "NAME" { }`)
		return nil
	}
	// A closing heredoc marker counts only with a line end after it.
	f.text = append(bytes.Clone(text), '\n')
	if !f.tokensAreSound() {
		return nil
	}
	parsed, diagnostics := hclsyntax.ParseConfig(f.text, f.name, hcl.InitialPos)
	if f.diagnose(1, diagnostics) {
		return nil
	}
	return parsed.Body.(*hclsyntax.Body)
}

// tokensAreSound looks at the tokens first, since the parser has no limit of its
// own, and would read the text of a faulty heredoc as HCL.
func (f *file) tokensAreSound() bool {
	tokens, _ := hclsyntax.LexConfig(f.text, f.name, hcl.InitialPos) // the parser reports the same faults
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenTemplateControl:
			depth++
			operators++
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
			hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
			hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
			operators++
		}
		switch line := token.Range.Start.Line; {
		case token.Type == hclsyntax.TokenLessThan && bytes.HasPrefix(f.text[token.Range.End.Byte:], []byte("<")):
			f.faultf(line, "%s", document.HeredocRule)
			return false
		case depth > document.MaxDepth:
			f.faultf(line, "nested deeper than the limit of %d levels", document.MaxDepth)
			return false
		case operators > maxOperators:
			f.faultf(line, "more operators than the limit of %d", maxOperators)
			return false
		}
	}
	return true
}
