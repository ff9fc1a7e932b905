"""Everything on at once, under faults. docs/testing.md says what is checked."""
