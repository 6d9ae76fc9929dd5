package amqp10

import (
	"iter"
	"math"
)

// Items reads a list, an array, or a map's keys and values in turn. Past the last item, and after
// an error, it gives nulls, so a list of fields is read straight through and [Items.Err] asked once.
type Items struct {
	data    []byte
	element Value // an array's constructor
	left    int
	read    int
	err     error
}

// Items returns a reader of the value's items. A null has none, and any other value that is no collection is an error.
func (v Value) Items() (items Items) {
	items.err = items.open(v.Code, v.Data)
	return items
}

func (it *Items) open(code Code, data []byte) (err error) {
	kind, width := kinds[code], code.width()
	switch {
	case kind <= KindNull || code == CodeList0:
		return nil
	case kind < KindList:
		return malformed("a %s stands where a list, map or array must", kind)
	case len(data) < width:
		return errShort
	}
	count, data := bigEndian(data[:width]), data[width:]
	most := len(data)
	if kind == KindArray && (count > 0 || most > 0) {
		if data, err = it.element.readConstructor(data, 0); err != nil {
			return err
		}
		if it.element.Code.width() == 0 {
			most = MaxEmptyElements
		}
	}
	if count > uint64(most) || kind == KindMap && count%2 != 0 {
		return errCount
	}
	it.data, it.left = data, int(count)
	return nil
}

// Len returns how many items are still to be read.
func (it *Items) Len() int { return it.left }

// Err returns the first error: an item that was malformed, or not of the type that was asked for.
func (it *Items) Err() error { return it.err }

// Next returns the next item.
func (it *Items) Next() (v Value) {
	it.next(&v)
	return v
}

// next reads into v, which must be null. A Value is too large to pass around for each field of each frame.
func (it *Items) next(v *Value) {
	if it.left == 0 {
		return
	}
	it.left--
	it.read++
	if it.element.Code == 0 {
		it.data, it.err = v.read(it.data, 0)
	} else {
		*v = it.element
		it.data, it.err = v.readData(it.data)
	}
	if it.err != nil {
		it.left, *v = 0, Value{}
	}
}

// Skip passes over n items.
func (it *Items) Skip(n int) {
	var v Value
	for range min(n, it.left) {
		it.next(&v)
	}
}

// Of returns the next item, which must be of that kind, or null.
func (it *Items) Of(kind Kind) (v Value) {
	it.next(&v)
	if got := kinds[v.Code]; got != kind && got > KindNull {
		it.mismatch(got, kind.String())
		return Value{}
	}
	return v
}

func (it *Items) mismatch(got Kind, want string) {
	it.left, it.err = 0, malformed("field %d is a %s, and must be a %s", it.read, got, want)
}

// Bool returns the next item as a boolean, or fallback if it is null.
func (it *Items) Bool(fallback bool) bool {
	var v Value
	it.next(&v)
	switch got := kinds[v.Code]; {
	case got == KindBool:
		return v.Code == CodeTrue || bigEndian(v.Data) != 0
	case got > KindNull:
		it.mismatch(got, KindBool.String())
	}
	return fallback
}

// Optional returns the next item as an unsigned integer of at most limit, and whether it was not null.
func (it *Items) Optional(limit uint64) (n uint64, present bool) {
	var v Value
	it.next(&v)
	got := kinds[v.Code]
	if got <= KindNull {
		return 0, false
	}
	if n = bigEndian(v.Data); got < KindUbyte || got > KindUlong || n > limit {
		it.mismatch(got, "smaller, unsigned integer")
		return 0, false
	}
	return n, true
}

func (it *Items) unsigned(fallback, limit uint64) uint64 {
	if n, present := it.Optional(limit); present {
		return n
	}
	return fallback
}

// Uint8 returns the next item as a ubyte, or fallback if it is null.
func (it *Items) Uint8(fallback uint8) uint8 {
	return uint8(it.unsigned(uint64(fallback), math.MaxUint8))
}

// Uint16 returns the next item as a ushort, or fallback if it is null.
func (it *Items) Uint16(fallback uint16) uint16 {
	return uint16(it.unsigned(uint64(fallback), math.MaxUint16))
}

// Uint32 returns the next item as a uint, or fallback if it is null.
func (it *Items) Uint32(fallback uint32) uint32 {
	return uint32(it.unsigned(uint64(fallback), math.MaxUint32))
}

// Uint64 returns the next item as a ulong, or fallback if it is null.
func (it *Items) Uint64(fallback uint64) uint64 { return it.unsigned(fallback, math.MaxUint64) }

// OptionalUint32 returns the next item as a uint, and whether it was not null.
func (it *Items) OptionalUint32() (n uint32, present bool) {
	wide, present := it.Optional(math.MaxUint32)
	return uint32(wide), present
}

// Text returns the next item, a string or a symbol, or nil if it is null.
func (it *Items) Text() []byte {
	v := it.Next()
	text, ok := v.Text()
	if !ok && !v.IsNull() {
		it.mismatch(v.Kind(), "string or symbol")
	}
	return text
}

// Binary returns the next item, a binary, or nil if it is null.
func (it *Items) Binary() []byte { return it.Of(KindBinary).Data }

// All yields the items of a list or an array, up to any that is malformed. Any other value but null
// is yielded itself, which is how a field with multiple values may send one.
func (v Value) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if kind := v.Kind(); kind != KindList && kind != KindArray {
			if kind != KindNull {
				yield(v)
			}
			return
		}
		for items := v.Items(); items.left > 0; {
			item := items.Next()
			if items.err != nil || !yield(item) {
				return
			}
		}
	}
}

// Pairs yields the keys and values of a map, up to any that is malformed.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		if v.Kind() != KindMap {
			return
		}
		for items := v.Items(); items.left > 0; {
			key, value := items.Next(), items.Next()
			if items.err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// Lookup returns what a map has for a key that is a string or a symbol.
func (v Value) Lookup(key string) (value Value, found bool) {
	for k, value := range v.Pairs() {
		if k.Is(key) {
			return value, true
		}
	}
	return Value{}, false
}

// Get is [Value.Lookup], with null for a key that is missing.
func (v Value) Get(key string) Value {
	value, _ := v.Lookup(key)
	return value
}
