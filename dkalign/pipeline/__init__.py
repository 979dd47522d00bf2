"""One model, and the steps that fit, adapt and save it whatever the method."""
