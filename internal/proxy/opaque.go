package proxy

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// opaque reads the free-form Config of a registration, which the agent does not
// check. A key that is missing reads as zero; a value of the wrong kind goes into err.
type opaque struct {
	values map[string]any
	err    error
}

func (o *opaque) text(key string) string {
	value := o.values[key]
	text, ok := value.(string)
	if !ok && value != nil {
		o.err = errors.Join(o.err, fmt.Errorf("%s is %v: expected text", key, value))
	}
	return text
}

// number also takes one in quotes, as templates write it.
func (o *opaque) number(key string) int {
	var text string
	switch value := o.values[key].(type) {
	case nil:
		return 0
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	default:
		text = fmt.Sprint(value)
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 || number > math.MaxInt32 {
		o.err = errors.Join(o.err, fmt.Errorf("%s is %q: expected a whole number, not negative", key, text))
		return 0
	}
	return number
}

func (o *opaque) milliseconds(key string) time.Duration {
	return time.Duration(o.number(key)) * time.Millisecond
}
