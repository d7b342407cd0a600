package jobspec

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const maxPort = 65535

// value returns an attribute as the given type. ok is false if it is unset or at fault.
func (b *block) value(name string, as cty.Type, expected string) (value cty.Value, ok bool) {
	b.attributes = append(b.attributes, name)
	attribute := b.body.Attributes[name]
	if attribute == nil {
		return value, false
	}
	if value = b.evaluate(attribute.Expr); !value.IsWhollyKnown() || value.IsNull() {
		return value, false
	}
	value, err := convert.Convert(value, as)
	if err != nil || as.IsCollectionType() && slices.ContainsFunc(value.AsValueSlice(), cty.Value.IsNull) {
		b.refusef(name, "%s must be %s", name, expected)
		return value, false
	}
	return value, true
}

// fill puts the runtime variables into the text of an attribute.
func (b *block) fill(name string, value cty.Value) string {
	text, missing := b.runtime.expand(value.AsString())
	if missing != "" {
		b.refusef(name, "${%s} names no port of this group: add it to the group's network block", missing)
	}
	return text
}

func (b *block) lookup(name, expected string) (string, bool) {
	value, ok := b.value(name, cty.String, expected)
	if !ok {
		return "", false
	}
	return b.fill(name, value), true
}

func (b *block) text(name string) string {
	text, _ := b.lookup(name, "a string")
	return text
}

// choice returns one of the options, by default the first.
func (b *block) choice(name string, options ...string) string {
	text, ok := b.lookup(name, "a string")
	if ok && slices.Contains(options, strings.ToLower(text)) {
		return strings.ToLower(text)
	}
	if ok {
		b.refusef(name, "%s is %.40q: use one of %s", name, text, strings.Join(options, ", "))
	}
	return options[0]
}

func (b *block) flag(name string) bool {
	value, ok := b.value(name, cty.Bool, "true or false")
	return ok && value.True()
}

// number goes by way of text, so that "${NOMAD_PORT_x}" is one.
func (b *block) number(name string, fallback, least, most int) int {
	text, ok := b.lookup(name, "a number")
	if !ok {
		return fallback
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < least || number > most {
		b.refusef(name, "%s is %.40q: use a whole number from %d to %d", name, text, least, most)
		return fallback
	}
	return number
}

func (b *block) duration(name string, fallback time.Duration) time.Duration {
	text, ok := b.lookup(name, `a duration such as "10s"`)
	if !ok {
		return fallback
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		b.refusef(name, `%s is %.40q: use a duration with its unit, such as "10s"`, name, text)
		return fallback
	}
	return duration
}

func (b *block) list(name string) []string {
	value, ok := b.value(name, cty.List(cty.String), `a list of strings, such as ["a", "b"]`)
	if !ok {
		return nil
	}
	var texts []string
	for _, element := range value.AsValueSlice() {
		texts = append(texts, b.fill(name, element))
	}
	return texts
}

// pairs reads a map of strings, which is written as blocks or as name = { }.
func (b *block) pairs(name string) map[string]string {
	pairs := map[string]string{}
	if value, ok := b.value(name, cty.Map(cty.String), "a map of strings"); ok {
		for key, element := range value.AsValueMap() {
			pairs[key] = b.fill(name, element)
		}
	}
	for _, inner := range b.all(name) {
		for key := range inner.body.Attributes {
			pairs[key] = inner.text(key)
		}
		inner.finish()
	}
	return pairs
}
