from support.service import Run, Service

CONFIGURATION = """
load_module /usr/lib/nginx/modules/ndk_http_module.so;
load_module /usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
pid nginx.pid;
worker_processes 2;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    init_by_lua_block { seen = {} }
    server {
        listen 127.0.0.1:@PORT@;
        location / {
            content_by_lua_block {
                local id = tonumber(ngx.var.arg_id)
                seen[@LEAKS@ and id or id % 20] = id .. string.rep("x", 60000)
                ngx.say("ok")
            }
        }
    }
}
"""


def command(run: Run) -> list[str]:
    return ["nginx", "-p", str(run.folder), "-e", "stderr", "-c", run.write("nginx.conf", CONFIGURATION)]


SERVICE = Service("nginx with Lua, 2 workers", "a Lua table gains an entry for each request", "it has 20 entries",
                  "unexplained", "LuaJIT", command)
