/* Joins a TLS client and server in memory and sends a message under each of several suites. */
#include <string.h>

#include "bearssl.h"
#include "chain-rsa.h"
#include "key-rsa.h"

static const uint16_t suites[] = {
    BR_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, BR_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    BR_TLS_RSA_WITH_AES_256_CBC_SHA, BR_TLS_RSA_WITH_AES_128_CCM, BR_TLS_RSA_WITH_3DES_EDE_CBC_SHA,
};

static int carry(br_ssl_engine_context *from, br_ssl_engine_context *to)
{
    size_t ready, room;
    unsigned char *source = br_ssl_engine_sendrec_buf(from, &ready);
    unsigned char *target = br_ssl_engine_recvrec_buf(to, &room);
    if (!source || !target)
        return 0;
    size_t size = ready < room ? ready : room;
    memcpy(target, source, size);
    br_ssl_engine_sendrec_ack(from, size);
    br_ssl_engine_recvrec_ack(to, size);
    return 1;
}

static int converse(const uint16_t *suite)
{
    static unsigned char buffers[2][BR_SSL_BUFSIZE_BIDI];
    static br_ssl_client_context client;
    static br_ssl_server_context server;
    br_x509_minimal_context unused;
    br_x509_decoder_context certificate;
    br_x509_knownkey_context known;
    size_t size;
    br_x509_decoder_init(&certificate, 0, 0);
    br_x509_decoder_push(&certificate, CHAIN[0].data, CHAIN[0].data_len);
    br_x509_knownkey_init_rsa(&known, &br_x509_decoder_get_pkey(&certificate)->key.rsa, BR_KEYTYPE_KEYX | BR_KEYTYPE_SIGN);
    br_ssl_client_init_full(&client, &unused, 0, 0);
    br_ssl_server_init_full_rsa(&server, CHAIN, CHAIN_LEN, &RSA);
    br_ssl_engine_set_x509(&client.eng, &known.vtable);
    br_ssl_engine_set_suites(&client.eng, suite, 1);
    br_ssl_engine_set_buffer(&client.eng, buffers[0], sizeof buffers[0], 1);
    br_ssl_engine_set_buffer(&server.eng, buffers[1], sizeof buffers[1], 1);
    br_ssl_engine_inject_entropy(&client.eng, "client", 6);
    br_ssl_engine_inject_entropy(&server.eng, "server", 6);
    br_ssl_client_reset(&client, "board", 0);
    br_ssl_server_reset(&server);
    while (carry(&client.eng, &server.eng) || carry(&server.eng, &client.eng)) {}

    unsigned char *message = br_ssl_engine_sendapp_buf(&client.eng, &size);
    if (!message)
        return 1;
    memset(message, 'x', 200);
    br_ssl_engine_sendapp_ack(&client.eng, 200);
    br_ssl_engine_flush(&client.eng, 0);
    while (carry(&client.eng, &server.eng)) {}
    if (!br_ssl_engine_recvapp_buf(&server.eng, &size))
        return 1;
    br_ssl_engine_recvapp_ack(&server.eng, size);
    br_ssl_engine_close(&client.eng);
    while (carry(&client.eng, &server.eng) || carry(&server.eng, &client.eng)) {}
    return br_ssl_engine_last_error(&server.eng);
}

int main(void)
{
    for (size_t i = 0; i < sizeof suites / sizeof *suites; i++)
        if (converse(suites + i))
            return 1;
    return 0;
}
