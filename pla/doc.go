package pla
