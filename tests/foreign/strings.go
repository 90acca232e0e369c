// Leaks 60 MB of C strings in forget, and frees as many in tidy.
package main

// #include <stdlib.h>
import "C"

import (
	"strings"
	"time"
	"unsafe"
)

var text = strings.Repeat("x", 300000)

//go:noinline
func forget() {
	C.CString(text)
}

//go:noinline
func tidy() {
	C.free(unsafe.Pointer(C.CString(text)))
}

func main() {
	done := make(chan bool)
	go func() {
		for i := 0; i < 200; i++ {
			forget()
			tidy()
			time.Sleep(25 * time.Millisecond)
		}
		done <- true
	}()
	<-done
}
