autotune_add_room(driver)
