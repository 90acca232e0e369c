// remember_reply keeps 80 MB of strings in a map; render_page allocates five times as much and keeps nothing.
use std::collections::HashMap;
use std::time::Duration;

struct Cache {
    replies: HashMap<u32, String>,
}

impl Cache {
    fn remember_reply(&mut self, id: u32) {
        self.replies.insert(id, format!("{:08}", id).repeat(500));
    }
}

fn render_page(id: u32) -> usize {
    let parts: Vec<String> = (0..5).map(|part| format!("{:08}", id + part).repeat(500)).collect();
    parts.iter().map(|part| part.len() + part.as_bytes()[7] as usize).sum()
}

fn main() {
    let worker = std::thread::spawn(|| {
        let mut cache = Cache { replies: HashMap::new() };
        let mut rendered = 0;
        for id in 0..20_000 {
            cache.remember_reply(id);
            rendered += render_page(id);
            if id % 100 == 0 {
                std::thread::sleep(Duration::from_millis(7));
            }
        }
        println!("{} {}", cache.replies.len(), rendered);
    });
    worker.join().unwrap();
}
