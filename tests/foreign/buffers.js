// Keeps 120 MB of Buffers in keepBuffer, and is then killed. Those of passBuffer are garbage at once.
const kept = [];

function keepBuffer() {
    kept.push(Buffer.alloc(600000, 1));
}

function passBuffer() {
    return Buffer.alloc(20000, 2).length;
}

setInterval(() => {
    passBuffer();
    keepBuffer();
    if (kept.length === 200) process.kill(process.pid, "SIGKILL");
}, 30);
