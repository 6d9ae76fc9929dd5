package admin

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/jsontable"
)

type sortKey struct {
	number float64
	text   string
}

// keyAt returns the key of what a path such as "arguments.x-expires" leads to in a value.
func keyAt(value any, path string) sortKey {
	for path != "" && value != nil {
		var name string
		name, path, _ = strings.Cut(path, ".")
		if table, ok := value.(jsontable.Table); ok {
			value = table.Field(name)
		} else {
			value = fieldsOf(value)[name]
		}
	}
	return keyOf(value)
}

func keyOf(value any) (key sortKey) {
	if number, ok := value.(json.Number); ok {
		key.number, _ = number.Float64() // too large a one sorts as infinity
		return key
	}
	switch v := reflect.ValueOf(value); {
	case !v.IsValid():
	case v.CanInt():
		key.number = float64(v.Int())
	case v.CanUint():
		key.number = float64(v.Uint())
	case v.CanFloat():
		key.number = v.Float()
	case v.Kind() == reflect.String:
		key.text = v.String()
	case v.Kind() == reflect.Bool:
		key.text = strconv.FormatBool(v.Bool())
	default:
		key.text = fmt.Sprint(value)
	}
	return key
}
