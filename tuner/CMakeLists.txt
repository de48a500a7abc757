autotune_add_room(tuner)
