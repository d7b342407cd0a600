package document

import (
	"encoding/base64"
	"math"
	"reflect"
	"strconv"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

func (d Decoder) scalar(node *Node, v reflect.Value) error {
	if v.Type() == durationType && node.Kind != Number {
		return decodeDuration(node, v)
	}
	want := Number
	switch v.Kind() {
	case reflect.String:
		want = String
	case reflect.Bool:
		want = Bool
	}
	convertible := d.Weak && node.Kind < List && (node.Kind == String || want == String)
	if node.Kind != want && !convertible {
		return mismatch(node, want)
	}
	switch want {
	case String:
		v.SetString(node.Text)
	case Bool:
		value, err := strconv.ParseBool(node.Text)
		if err != nil {
			return mismatch(node, Bool)
		}
		v.SetBool(value)
	default:
		return decodeNumber(node, v)
	}
	return nil
}

func decodeDuration(node *Node, v reflect.Value) error {
	if node.Kind != String {
		return errorAt(node.Line, `expected a duration such as "10s", found %s`, node.Kind)
	}
	if node.Text == "" {
		v.SetInt(0)
		return nil
	}
	duration, err := time.ParseDuration(node.Text)
	if err != nil {
		return errorAt(node.Line, `invalid duration %.20q: write one with a unit (ms, s, m or h), such as "10s"`, node.Text)
	}
	v.SetInt(int64(duration))
	return nil
}

func decodeNumber(node *Node, v reflect.Value) error {
	text := node.Text
	float, err := strconv.ParseFloat(text, 64)
	if math.IsNaN(float) || err != nil && node.Kind != Number {
		return mismatch(node, Number)
	}
	// Some encoders write every number as a float: 8080.0, 1e3.
	if float == math.Trunc(float) && math.Abs(float) < 1<<53 {
		text = strconv.FormatInt(int64(float), 10)
	}
	switch {
	case v.CanFloat():
		if math.IsInf(float, 0) || v.OverflowFloat(float) {
			return errorAt(node.Line, "the number is out of range")
		}
		v.SetFloat(float)
	case v.CanInt():
		value, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return errorAt(node.Line, "expected a whole number that fits in %d bits, found %.24s", v.Type().Bits(), text)
		}
		v.SetInt(value)
	case v.CanUint():
		value, err := strconv.ParseUint(text, 10, v.Type().Bits())
		if err != nil {
			return errorAt(node.Line, "expected a whole number from 0 to %d, found %.24s", ^uint64(0)>>(64-v.Type().Bits()), text)
		}
		v.SetUint(value)
	default:
		return errorAt(node.Line, "cannot be set")
	}
	return nil
}

func decodeBase64(node *Node, v reflect.Value) error {
	data, err := base64.StdEncoding.DecodeString(node.Text)
	if err != nil {
		return errorAt(node.Line, "expected base64: %w", err)
	}
	v.SetBytes(data)
	return nil
}
