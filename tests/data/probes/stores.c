/* Frozen: stores of many kinds, whose features show whether the shipped model still gets what it was trained on. */
void *malloc(__SIZE_TYPE__), *calloc(__SIZE_TYPE__, __SIZE_TYPE__), free(void *), report(int *);

struct packet { struct packet *next; unsigned short length; unsigned urgent : 1, retries : 3; unsigned char body[96]; };
struct queue { struct packet *head, *tail; int count, peak, error; unsigned flags; void (*on_full)(int *); };

static int mode = 2, dropped;
static float gains[4][8];
double energy;

static void queue_reset(struct queue *queue)
{
    queue->head = queue->tail = 0;
    queue->count = 0;
    queue->error = 0;
    queue->flags &= ~3u;
}

static struct queue *queue_create(void)
{
    struct queue *queue = calloc(1, sizeof *queue);
    queue_reset(queue);
    queue->on_full = report;
    return queue;
}

static void push(struct queue *queue, const unsigned char *bytes, int length, int urgent)
{
    struct packet *packet = malloc(sizeof *packet);
    if (!packet) {
        queue->error = -1;
        dropped++;
        return;
    }
    packet->next = 0;
    packet->length = length;
    packet->urgent = urgent;
    packet->retries = 0;
    __builtin_memcpy(packet->body, bytes, length);
    for (int i = length; i < 96; i++)
        packet->body[i] = 0;
    *(queue->tail ? &queue->tail->next : &queue->head) = packet;
    queue->tail = packet;
    queue->peak = ++queue->count > queue->peak ? queue->count : queue->peak;
    queue->flags |= 1;
}

void queue_free(struct queue *queue)
{
    for (struct packet *packet; (packet = queue->head); free(packet))
        queue->head = packet->next;
    if (queue->count != 0)
        queue->count = 0;
}

void adapt(const float *errors, int stride, unsigned *words, unsigned char *out)
{
    int saved = mode;
    mode = 0;
    for (int row = 0; row < 4; row++)
        for (int tap = 7; tap >= 0; tap--) {
            gains[row][tap] += errors[row * stride] * errors[tap];
            energy = 0.5 * gains[row][tap];
        }
    for (int i = 0; i < stride; i++) {
        out[2 * i] = words[i] >> 24;
        words[i] ^= words[i + 1];
        report(&mode);
    }
    mode = saved;
}

int main(void)
{
    unsigned char greeting[16] = {1, 2, 3};
    int status = 0;
    struct queue *queue = queue_create();
    mode = 2;
    for (int i = 0; i < 10; i++)
        push(queue, greeting, 3 + i, 0);
    report(&status);
    queue_free(queue);
    return dropped;
}
