//! Slots move key by key under Redis's tools and under larder's, between any kinds of node.

use std::process::Command;

use testkit::cluster::{await_agreement, form, node_options};
use testkit::router::{COUNTERS, under_traffic};
use testkit::{Peer, ServerProcess};

use crate::bus::{redis_cli_cluster, start};

fn address(node: &ServerProcess) -> String {
    format!("127.0.0.1:{}", node.port())
}

fn keys(nodes: &[ServerProcess]) -> Vec<usize> {
    nodes.iter().map(|node| node.client().integer("DBSIZE") as usize).collect()
}

#[test]
fn redis_cli_adds_a_larder_node_and_reshards_under_traffic() {
    let mut nodes = form(3, 0, |_, options| start(None, options, "")).unwrap();
    nodes.push(start(None, node_options().unwrap(), "").unwrap());
    let run = |line: String| redis_cli_cluster(&Vec::from_iter(line.split(' ').map(String::from)));
    let (first, new) = (address(&nodes[0]), &nodes[3]);
    under_traffic(nodes[0].port(), 1, || {
        run(format!("add-node {} {first}", address(new)));
        await_agreement(&Vec::from_iter(&nodes)).unwrap();
        let target = new.node_id().unwrap();
        run(format!(
            "reshard {first} --cluster-from all --cluster-to {target} --cluster-slots 150"
        ));
    })
    .unwrap();
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    assert!(run(format!("check {first}")).contains("All 16384 slots covered"));
    let keys = keys(&nodes);
    assert!(keys[3] > 0 && keys.iter().sum::<usize>() == COUNTERS, "{keys:?}");
}

#[test]
fn slots_move_to_a_redis_node_and_back_under_traffic() {
    let nodes =
        form(2, 0, |at, options| start([None, Some(Peer::Redis)][at], options, "")).unwrap();
    let first = address(&nodes[0]);
    let rebalance = |weights: [u16; 2]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_larder"));
        command.args(["cluster", "rebalance", "--yes", &first]);
        command.args(
            nodes
                .iter()
                .zip(weights)
                .map(|(node, weight)| format!("--weight={}={weight}", address(node))),
        );
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        keys(&nodes)
    };
    under_traffic(nodes[0].port(), 1, || {
        let before = keys(&nodes);
        assert!(rebalance([49, 51])[1] > before[1]);
        assert_eq!(rebalance([1, 1]).iter().sum::<usize>(), COUNTERS);
    })
    .unwrap();
}
