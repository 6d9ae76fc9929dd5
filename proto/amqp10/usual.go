package amqp10

import "encoding/binary"

// Nearly every transfer and disposition has one of a few encodings, which are read here several times as
// quickly as by [Items]. Anything else, errors included, is left to that.

// ReadUsual is [Read] and [TransferFrame.Read] for a frame's body. It reports false unless that is a transfer of the usual kind.
func (t *TransferFrame) ReadUsual(body []byte) (payload []byte, ok bool) {
	const fewest, most = 4, 6
	b, count, payload := usualFields(body, Transfer)
	if count < fewest || count > most {
		return nil, false
	}
	*t = TransferFrame{HasDeliveryID: true}
	t.Handle, b = usualUint(b)
	t.DeliveryID, b = usualUint(b)
	if len(b) < 2 || Code(b[0]) != CodeBinary8 || len(b) < 2+int(b[1]) {
		return nil, false
	}
	t.Format, b = usualUint(b[2+int(b[1]):])
	if count > 4 {
		t.Settled, b = usualBool(b)
	}
	if count > 5 {
		t.More, b = usualBool(b)
	}
	return payload, b != nil
}

// ReadUsual is [Read] and [DispositionFrame.Read] for a frame's body. It reports false unless that accepts deliveries in the usual way.
func (d *DispositionFrame) ReadUsual(body []byte) bool {
	b, count, _ := usualFields(body, Disposition)
	if count != 5 {
		return false
	}
	d.Receiver, b = usualBool(b)
	d.First, b = usualUint(b)
	if len(b) > 0 && Code(b[0]) == CodeNull {
		d.Last, b = d.First, b[1:]
	} else {
		d.Last, b = usualUint(b)
	}
	d.Settled, b = usualBool(b)
	d.State = OutcomeAccepted
	return string(b) == "\x00\x53\x24\x45"
}

// usualFields returns the fields of a performative that is described by its number, how many they are, and what follows them.
func usualFields(body []byte, d Descriptor) (fields []byte, count uint32, rest []byte) {
	const narrowStart, wideStart = 6, 12
	if len(body) < wideStart || Code(body[0]) != CodeDescribed || Code(body[1]) != CodeSmallUlong || Descriptor(body[2]) != d {
		return nil, 0, nil
	}
	var start, end uint64
	switch Code(body[3]) { //nolint:exhaustive // only lists are usual
	case CodeList8:
		start, end, count = narrowStart, narrowStart-1+uint64(body[4]), uint32(body[5])
	case CodeList32:
		start, end, count = wideStart, wideStart-4+uint64(binary.BigEndian.Uint32(body[4:])), binary.BigEndian.Uint32(body[8:])
	}
	if end < start || end > uint64(len(body)) {
		return nil, 0, nil
	}
	return body[start:end], count, body[end:]
}

// usualUint returns a uint and what follows it, which is nil if there is none.
func usualUint(b []byte) (n uint32, rest []byte) {
	switch {
	case len(b) >= 5 && Code(b[0]) == CodeUint:
		return binary.BigEndian.Uint32(b[1:]), b[5:]
	case len(b) >= 1 && Code(b[0]) == CodeUint0:
		return 0, b[1:]
	case len(b) >= 2 && Code(b[0]) == CodeSmallUint:
		return uint32(b[1]), b[2:]
	}
	return 0, nil
}

// usualBool does the same for a boolean, or a null that stands for false.
func usualBool(b []byte) (value bool, rest []byte) {
	if len(b) == 0 || Code(b[0]) < CodeNull || Code(b[0]) > CodeFalse {
		return false, nil
	}
	return Code(b[0]) == CodeTrue, b[1:]
}
