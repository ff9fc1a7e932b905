//! Workers, connections and the commands that concern them.
