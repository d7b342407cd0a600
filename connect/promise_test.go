package connect

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/promise"
)

// A function or field is promised with its type, since a changed one breaks its callers too.
func TestPromisedNamesRemain(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.FileExports(file)
		for _, declaration := range file.Decls {
			names = append(names, declaredNames(declaration)...)
		}
	}
	promise.Keep(t, "sdk", names)
}

func declaredNames(declaration ast.Decl) (names []string) {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		if d.Recv == nil {
			return []string{d.Name.Name + " " + typeText(d.Type)}
		}
		if owner := strings.TrimPrefix(typeText(d.Recv.List[0].Type), "*"); token.IsExported(owner) {
			return []string{owner + "." + d.Name.Name + " " + typeText(d.Type)}
		}
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			switch s := spec.(type) {
			case *ast.ValueSpec:
				for _, name := range s.Names {
					names = append(names, fmt.Sprint(name.Name, " ", d.Tok))
				}
			case *ast.TypeSpec:
				names = append(append(names, s.Name.Name+" type"), memberNames(s)...)
			}
		}
	}
	return names
}

func memberNames(spec *ast.TypeSpec) (names []string) {
	var members []*ast.Field
	switch kind := spec.Type.(type) {
	case *ast.StructType:
		members = kind.Fields.List
	case *ast.InterfaceType:
		members = kind.Methods.List
	}
	for _, member := range members {
		if len(member.Names) == 0 {
			names = append(names, spec.Name.Name+" embeds "+typeText(member.Type))
		}
		for _, name := range member.Names {
			names = append(names, spec.Name.Name+"."+name.Name+" "+typeText(member.Type))
		}
	}
	return names
}

// typeText leaves out the names of parameters, which may change.
func typeText(expression ast.Expr) string {
	function, ok := expression.(*ast.FuncType)
	if !ok {
		return types.ExprString(expression)
	}
	return types.ExprString(&ast.FuncType{Params: unnamed(function.Params), Results: unnamed(function.Results)})
}

func unnamed(fields *ast.FieldList) *ast.FieldList {
	if fields == nil {
		return nil
	}
	bare := new(ast.FieldList)
	for _, field := range fields.List {
		for range max(1, len(field.Names)) {
			bare.List = append(bare.List, &ast.Field{Type: field.Type})
		}
	}
	return bare
}
