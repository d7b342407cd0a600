package jobspec

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// The roots of the names that the file itself defines.
const (
	varRoot   = "var"
	localRoot = "local"
)

// functions are those of Nomad's that only work on their arguments.
var functions = map[string]function.Function{
	"coalesce": stdlib.CoalesceFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "flatten": stdlib.FlattenFunc,
	"format": stdlib.FormatFunc, "join": stdlib.JoinFunc, "jsondecode": stdlib.JSONDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
	"keys": stdlib.KeysFunc, "length": stdlib.LengthFunc, "lookup": stdlib.LookupFunc, "lower": stdlib.LowerFunc,
	"max": stdlib.MaxFunc, "merge": stdlib.MergeFunc, "min": stdlib.MinFunc, "replace": stdlib.ReplaceFunc,
	"split": stdlib.SplitFunc, "trimspace": stdlib.TrimSpaceFunc, "upper": stdlib.UpperFunc, "values": stdlib.ValuesFunc,
}

// readValues reads the variable, variables and locals blocks.
func (f *file) readValues(top *block, inputs Inputs) {
	f.values = &hcl.EvalContext{Functions: functions, Variables: map[string]cty.Value{varRoot: cty.EmptyObjectVal, localRoot: cty.EmptyObjectVal}}
	vars := map[string]cty.Value{}
	for _, b := range top.labelled("variable") {
		vars[b.label] = readVariable(b, inputs)
	}
	for _, b := range top.all("variables") {
		for name, attribute := range b.body.Attributes {
			if vars[name] = b.evaluate(attribute.Expr); inputs.has(name) {
				vars[name] = b.given(name, inputs, vars[name].Type())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inputs.Vars)) {
		if _, declared := vars[name]; !declared {
			f.faultf(0, "-var %.64s: the file has no variable of that name", name)
		}
	}
	f.values.Variables[varRoot] = cty.ObjectVal(vars)
	f.readLocals(top.all("locals"))
}

func (in Inputs) lookup(name string) (string, bool) {
	if text, given := in.Vars[name]; given || in.Getenv == nil {
		return text, given
	}
	text := in.Getenv("NOMAD_VAR_" + name)
	return text, text != ""
}

func (in Inputs) has(name string) bool {
	_, given := in.lookup(name)
	return given
}

func readVariable(b *block, inputs Inputs) cty.Value {
	b.ignore("description", "type", "default", "sensitive")
	b.finish()
	kind := cty.DynamicPseudoType
	if attribute := b.body.Attributes["type"]; attribute != nil {
		var diagnostics hcl.Diagnostics
		if kind, diagnostics = typeexpr.TypeConstraint(attribute.Expr); b.diagnose(b.line, diagnostics) {
			return cty.DynamicVal
		}
	}
	switch {
	case inputs.has(b.label):
		return b.given(b.label, inputs, kind)
	case !b.has("default"):
		b.faultf("variable %q has no default: give it a value with -var %[1]s=VALUE", b.label)
		return cty.DynamicVal
	}
	return b.typed(b.label, b.evaluate(b.body.Attributes["default"].Expr), kind)
}

// given reads an input as text, or as an expression if the variable is a list or a map.
func (b *block) given(name string, inputs Inputs, kind cty.Type) cty.Value {
	text, _ := inputs.lookup(name)
	if kind.IsPrimitiveType() || kind == cty.DynamicPseudoType {
		return b.typed(name, cty.StringVal(text), kind)
	}
	if kind.IsTupleType() || kind.IsObjectType() {
		kind = cty.DynamicPseudoType // the shape of a default binds nothing
	}
	expression, diagnostics := hclsyntax.ParseExpression([]byte(text), b.name, hcl.Pos{Line: b.line, Column: 1})
	if b.diagnose(b.line, diagnostics) {
		return cty.DynamicVal
	}
	value, diagnostics := expression.Value(nil)
	if b.diagnose(b.line, diagnostics) {
		return cty.DynamicVal
	}
	return b.typed(name, value, kind)
}

func (b *block) typed(name string, value cty.Value, kind cty.Type) cty.Value {
	value, err := convert.Convert(value, kind)
	if err != nil {
		b.faultf("the value of variable %q: %v", name, err)
		return cty.DynamicVal
	}
	return value
}

// readLocals evaluates each local after those that it names.
func (f *file) readLocals(blocks []*block) {
	pending := hclsyntax.Attributes{}
	for _, b := range blocks {
		for name, attribute := range b.body.Attributes {
			if first := pending[name]; first != nil {
				b.refusef(name, "local %q is already on line %d", name, first.NameRange.Start.Line)
			}
			pending[name] = attribute
		}
	}
	locals := map[string]cty.Value{}
	var resolve func(name string)
	resolve = func(name string) {
		attribute := pending[name]
		if attribute == nil {
			return
		}
		delete(pending, name) // so a cycle ends, as a local that is not defined
		needed := map[string]cty.Value{}
		for _, reference := range attribute.Expr.Variables() {
			if len(reference) < 2 || reference.RootName() != localRoot {
				continue
			}
			if step, ok := reference[1].(hcl.TraverseAttr); ok {
				resolve(step.Name)
				if value, defined := locals[step.Name]; defined {
					needed[step.Name] = value
				}
			}
		}
		f.values.Variables[localRoot] = cty.ObjectVal(needed)
		locals[name] = f.evaluate(attribute.Expr)
	}
	for _, attribute := range inOrder(pending) {
		resolve(attribute.Name)
	}
	f.values.Variables[localRoot] = cty.ObjectVal(locals)
}

// evaluate returns an unknown value after a fault. As in Nomad, a name that the
// file does not define stays in the text as ${name}, for when the task runs.
func (f *file) evaluate(expression hclsyntax.Expression) cty.Value {
	scope := f.values.NewChild()
	scope.Variables = map[string]cty.Value{}
	foreign := map[hcl.Range]bool{}
	for _, reference := range expression.Variables() {
		if root := reference.RootName(); root != varRoot && root != localRoot {
			foreign[reference.SourceRange()] = true
		}
	}
	_ = hclsyntax.VisitAll(expression, func(node hclsyntax.Node) hcl.Diagnostics {
		if reference, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && foreign[reference.Traversal.SourceRange()] {
			// attr.kernel.name becomes one name, with its dots.
			at := reference.Traversal.SourceRange()
			name := string(at.SliceBytes(f.text))
			reference.Traversal = hcl.Traversal{hcl.TraverseRoot{Name: name, SrcRange: at}}
			scope.Variables[name] = cty.StringVal("${" + name + "}")
		}
		return nil
	})
	value, diagnostics := expression.Value(scope)
	if f.diagnose(expression.Range().Start.Line, diagnostics) {
		return cty.DynamicVal
	}
	return value
}
