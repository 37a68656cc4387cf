use std::collections::BTreeMap;

fn main() {
    let counter = std::thread::spawn(|| {
        let mut counts = BTreeMap::new();
        for word in std::env::args().skip(1) {
            *counts.entry(word).or_insert(0) += 1;
        }
        counts
    });
    println!("{:?}", counter.join().unwrap());
}
