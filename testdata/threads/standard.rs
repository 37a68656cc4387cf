//! Rust's threads. What it prints depends on neither the cores nor the schedule.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

static DROPPED: AtomicU32 = AtomicU32::new(0);

struct Own(u32);

impl Drop for Own {
    fn drop(&mut self) {
        DROPPED.fetch_add(self.0, SeqCst);
    }
}

thread_local!(static OWN: RefCell<Own> = const { RefCell::new(Own(0)) });

fn main() {
    static TOTAL: Mutex<u32> = Mutex::new(0);
    static BARRIER: Barrier = Barrier::new(4);
    let (sender, receiver) = mpsc::channel();
    let start = |number| {
        let sender = sender.clone();
        thread::spawn(move || {
            OWN.with_borrow_mut(|own| own.0 = number);
            BARRIER.wait();
            (0..100).for_each(|_| *TOTAL.lock().unwrap() += number);
            sender.send(OWN.with_borrow(|own| own.0)).unwrap();
            if number == 4 {
                std::panic::resume_unwind(Box::new(()));
            }
        })
    };
    let threads: Vec<_> = (1..=4).map(start).collect();
    let panics = threads.into_iter().filter_map(|thread| thread.join().err()).count();
    let received: u32 = std::iter::from_fn(|| receiver.recv_timeout(Duration::from_millis(2)).ok()).sum();
    println!("{} {received} {panics} {}", TOTAL.lock().unwrap(), DROPPED.load(SeqCst));
}
