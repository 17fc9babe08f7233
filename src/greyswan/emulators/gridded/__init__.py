"""The compact emulator for fields of any kind, on any grid."""
