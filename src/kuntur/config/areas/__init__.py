"""The rows of the knob table, one module for each area. `kuntur.config.knobs` joins them."""
