package ortep

import "unicode/utf16"

// pathText reads one of ORT's paths, which are UTF-16 here.
func pathText(address ref) string {
	length := 0
	for address != 0 && at[uint16](address, length+1)[length] != 0 {
		length++
	}
	return string(utf16.Decode(at[uint16](address, length)))
}
