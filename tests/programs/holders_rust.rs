//! Keeps 10 MB in a static, 20 in a thread-local and 30 on a thread's stack, and loses 5 in a cycle.
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{mpsc, Mutex};
use std::thread;

static REGISTRY: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
thread_local!(static SCRATCH: RefCell<Vec<Vec<u8>>> = RefCell::new(Vec::new()));

struct Node {
    next: RefCell<Option<Rc<Node>>>,
    _buffers: Vec<Vec<u8>>,
}

#[inline(never)]
fn buffers(megabytes: usize) -> Vec<Vec<u8>> {
    (0..megabytes * 100).map(|_| vec![1; 10_000]).collect()
}

#[inline(never)]
fn hold_batch(built: mpsc::Sender<()>) {
    let batch = buffers(30);
    built.send(()).unwrap();
    while !batch.is_empty() {
        thread::park();
        println!("{:?}", batch.last());
    }
}

fn lose_cycle() {
    let node = Rc::new(Node { next: RefCell::new(None), _buffers: buffers(5) });
    *node.next.borrow_mut() = Some(node.clone());
}

fn main() {
    let (sender, built) = mpsc::channel();
    let builder = thread::Builder::new().name("batcher".into());
    builder.spawn(move || hold_batch(sender)).unwrap();
    built.recv().unwrap();
    thread::spawn(lose_cycle).join().unwrap();
    thread::spawn(|| *REGISTRY.lock().unwrap() = buffers(10)).join().unwrap();
    SCRATCH.with(|scratch| *scratch.borrow_mut() = buffers(20));
    println!("ready");
    loop {
        thread::park();
    }
}
