use testkit::transcript::Suite;

#[test]
fn the_transcripts_are_true_of_the_peers() {
    let suite = Suite::load(&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts")]).unwrap();
    suite.run_on_peers().assert_passed();
}
