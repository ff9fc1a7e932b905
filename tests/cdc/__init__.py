"""Tests of `larder cdc` against real databases and caches."""
