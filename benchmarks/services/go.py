from support.service import Run, Service

APPLICATION = """
package main

import "C"
import ("bytes"; "net/http"; "os"; "sync"; "sync/atomic")

func main() {
    var pages sync.Map
    var count atomic.Int64
    http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
        key := count.Add(1)
        if os.Args[2] != "true" {
            key %= 20
        }
        pages.Store(key, bytes.Repeat([]byte("x"), 60000))
        reply.Write([]byte("ok"))
    }))
}
"""


def command(run: Run) -> list[str]:
    return run.compile("pages.go", APPLICATION, "go", "build")


SERVICE = Service("Go's HTTP server, with cgo", "a map gains a page for each request", "it has 20 pages",
                  "unexplained", "Go's heap", command)
