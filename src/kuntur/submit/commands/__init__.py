"""The submit commands, as tables of rules, one for each area."""
