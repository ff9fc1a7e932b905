use std::sync::{Arc, mpsc};
use std::thread;

use crate::rig::on_each_backend;

#[test]
fn every_post_wakes_the_loop() {
    on_each_backend(|rig| {
        let (mailbox, (acknowledge, acknowledged)) = (Arc::clone(&rig.mailbox), mpsc::channel());
        let poster = thread::spawn(move || {
            for number in 0..2000 {
                mailbox.post(number);
                acknowledged.recv().unwrap()
            }
        });
        for number in 0..2000 {
            rig.until(|rig| rig.mail() == [number]);
            acknowledge.send(()).unwrap();
        }
        poster.join().unwrap();
    });
}

#[test]
fn waiting_mail_keeps_the_loop_awake_and_its_order() {
    on_each_backend(|rig| {
        (1..=3).for_each(|number| rig.mailbox.post(number));
        (0..5).for_each(|_| {
            rig.reactor.poll(None).unwrap();
            assert!(rig.reactor.next_event().is_none());
        });
        assert_eq!((rig.mail(), rig.mail()), (vec![1, 2, 3], vec![]));
    });
}
