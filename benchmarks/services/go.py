from support.service import Run, Service

APPLICATION = """
package main

import "C"
import ("bytes"; "net/http"; "sync"; "sync/atomic")

func main() {
    var pages sync.Map
    var count atomic.Int64
    http.ListenAndServe("127.0.0.1:@PORT@", http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
        key := count.Add(1)
        if !@LEAKS@ {
            key %= 20
        }
        pages.Store(key, bytes.Repeat([]byte("x"), 60000))
        writer.Write([]byte("ok"))
    }))
}
"""


def command(run: Run) -> list[str]:
    run.prepare("go", "build", "-o", "shop", run.write("shop.go", APPLICATION))
    return ["./shop"]


SERVICE = Service("Go's HTTP server, with cgo", "a map gains a page for each request", "it has 20 pages",
                  "unexplained", "Go's heap", command)
