/* Derives keys from a password, agrees on a secret, then signs and encrypts a message. */
#include <string.h>

#include "monocypher.h"

int main(void)
{
    static uint64_t work[16 * 128];
    uint8_t message[301], sealed[sizeof message], opened[sizeof message];
    uint8_t seeds[96], nonce[24] = {1}, mac[16], signature[64];
    uint8_t alice[32], alice_public[32], hidden[32], bob[32], bob_public[32], shared[2][32];
    uint8_t signing[64], verifying[32], key[32], scratch[32];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = i * 7;

    crypto_argon2_config config = {CRYPTO_ARGON2_ID, 16, 2, 2};
    crypto_argon2_inputs inputs = {message, nonce, 12, 16};
    crypto_argon2(seeds, sizeof seeds, work, config, inputs, crypto_argon2_no_extras);

    crypto_elligator_key_pair(hidden, alice, seeds);
    crypto_elligator_map(alice_public, hidden);
    memcpy(bob, seeds + 32, 32);
    crypto_x25519_public_key(bob_public, bob);
    crypto_x25519(shared[0], alice, bob_public);
    crypto_x25519(shared[1], bob, alice_public);
    int failed = crypto_verify32(shared[0], shared[1]);
    crypto_x25519_dirty_small(scratch, bob);
    crypto_x25519_inverse(scratch, bob, bob_public);
    crypto_x25519_to_eddsa(scratch, bob_public);

    crypto_eddsa_key_pair(signing, verifying, seeds + 64);
    crypto_eddsa_sign(signature, signing, message, sizeof message);
    failed |= crypto_eddsa_check(signature, verifying, message, sizeof message);
    crypto_eddsa_to_x25519(scratch, verifying);

    crypto_blake2b_keyed(key, 32, shared[0], 32, message, sizeof message);
    crypto_aead_lock(sealed, mac, key, nonce, signature, 13, message, sizeof message);
    failed |= crypto_aead_unlock(opened, mac, key, nonce, signature, 13, sealed, sizeof message);
    crypto_chacha20_x(sealed, opened, sizeof message, key, nonce, 0);
    crypto_chacha20_ietf(sealed, 0, sizeof message, key, nonce, 1);
    crypto_poly1305(mac, sealed, sizeof message, key);
    return failed || memcmp(message, opened, sizeof message);
}
