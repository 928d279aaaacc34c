// A stand-in for the Teensy core's header, with one word of memory.
#include <stdint.h>

inline uint16_t eeprom_word = 0xFFFF;  // erased
inline uint16_t eeprom_read_word(const uint16_t *) { return eeprom_word; }
inline void eeprom_write_word(uint16_t *, uint16_t value) { eeprom_word = value; }
